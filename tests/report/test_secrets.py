"""What is made to be shared holds no secret, and ordinary values stay. All tokens here are made up."""

import base64
import random
import re
import string
import subprocess
import tarfile

import pytest

import breakline
from breakline.masking import Mask
from breakline.store import archive
from breakline.store.store import Store
from harness import BIN
from report.test_bug_reports import run

STUDY = """
    command: >-
      echo "GET https://bob:FAKEurl123@example.invalid/x as $HF_TOKEN in {build} and {scratch}";
      sh app.sh {n} --api-key=FAKEoption456 --max_tokens=512 {account}
    build: "true"
    env: {WANDB_API_KEY: FAKEstudy789, TOKENIZERS_PARALLELISM: "false"}
    matrix: {account: ["https://ann:FAKEaxis111@example.invalid", "https://ann:FAKEaxis222@example.invalid"]}
    search: {n: 1..8}
    effort: quick
"""
APP = """
    DB_PASSWORD=FAKEscript333
    test "$2 $WANDB_API_KEY" = "--api-key=$WANTED" || exit 9
    test $1 -le 4 || { echo "error: refused $HF_TOKEN, $DB_PASSWORD and $WANDB_API_KEY"; exit 1; }
"""
INHERITED = {
    "HF_TOKEN": "FAKEinherited000",
    "CUDA_PROXY": "http://bob:FAKEproxy444@example.invalid",
    "WANTED": "FAKEoption456 FAKEstudy789",
}


def leaks(paths):
    def text(path):
        content = path.read_bytes()
        return content + b"".join(map(base64.b64decode, re.findall(rb";base64,([\w+/=]+)", content)))

    return [str(path) for path in paths if path.is_file() and b"FAKE" in text(path)]


@pytest.mark.slow
def test_nothing_that_is_shared_holds_a_secret_and_all_of_it_still_works(workflow, tmp_path, monkeypatch):
    workflow.write("app.sh", APP)
    with monkeypatch.context() as shell:
        for name, value in INHERITED.items():
            shell.setenv(name, value)
        result = workflow.quick(STUDY)
        result = workflow.quick(STUDY, campaign="later", baseline="c")
    # Rebuilt from another shell, which knows none of them.
    rebuilt = subprocess.run(
        [BIN / "breakline", "report", "--campaign", "later"], cwd=tmp_path, capture_output=True
    )
    assert rebuilt.returncode == 0 and b"FAKE" not in rebuilt.stdout
    private = ("study.json", "journal", "logs", ".work")
    shared = [path for path in result.folder.parent.rglob("*") if not set(path.parts) & set(private)]
    assert leaks(shared) == [] and "FAKE" not in breakline.load(result.folder).trials.to_csv()
    report = (result.folder / "bug-reports/error.md").read_text()
    assert "--max_tokens=512" in report and "TOKENIZERS_PARALLELISM=false" in report
    assert "MASKED_HF_TOKEN" in report and str(tmp_path) not in report and "builds/" not in report

    script = (result.folder / "bug-reports/error.sh").read_text()
    status, last_line = run(script, tmp_path)
    assert status == 125 and last_line.startswith("COULD NOT TELL: export ")
    given = dict.fromkeys(re.search(r"for name in (.*); do", script)[1].split(), "other")
    assert run(script, tmp_path, **given | {"API_KEY": "a", "WANDB_API_KEY": "b", "WANTED": "a b"})[0] == 1

    archive.export_campaign(tmp_path / "results/c", tmp_path / "c.tar.xz")
    with tarfile.open(tmp_path / "c.tar.xz") as packed:
        packed.extractall(tmp_path / "unpacked", filter="data")
    assert leaks((tmp_path / "unpacked").rglob("*")) == []
    archive.import_campaign(tmp_path / "c.tar.xz", tmp_path / "results", "imported")
    monkeypatch.setenv("WANTED", INHERITED["WANTED"])
    assert (
        workflow.quick(STUDY, campaign="last", baseline="imported").column("verdict", "verdicts")
        == ["unchanged"] * 2
    )


@pytest.mark.parametrize(
    "text",
    [
        "curl -H 'Authorization: Bearer FAKEabcdef123' x",
        "curl -u bob:FAKEpassword x",
        "git clone https://FAKE0123456789abcdefghij@example.invalid/x",
        "./app --password FAKEword --n 3",
        "./app --db-password='FAKE with spaces'",
        "+ export AWS_SECRET_ACCESS_KEY=FAKE/abc+def",
        '{"api_key": "FAKEvalue", "accessToken":"FAKEother"}',
        "GET /x?access_token=FAKE123abc&page=2",
        "token: FAKE123abc",
        "password: FAKEnodigits",
        "api_key:    FAKEaligned1\ntoken:\n  FAKEnextline2\n",
        "password: >-\n  FAKEblock7\ntoken: |\r\n  FAKEwindows8\r\n",
        "password = x$tr0ng!FAKE\ndb_password = pa(ss)w0rdFAKE\r\nsmtp_password = a{b}&FAKE123",
        "passwd: correct horse FAKE4battery\ntoken: &tok FAKE5anchor\nauth_token: !!str FAKE6tagged",
        "client_secret: |  # keep\n  FAKE8comment\n- name: WANDB_API_KEY\n  value: FAKE9k8s",
        'secret_key = """FAKEtriple1"""\nwandb login FAKE0123456789abcdef0123456789',
        "password=Pq7&vN3;FAKE\n  api_token: Ab3$FAKE;z # rotate\npassword: Tr0ub&FAKE # x\nldap_password = H5$FAKE#",
        "password FAKEdeck3\n<password>FAKExml</password>",
        "HF_TOKEN=${HF_TOKEN:-FAKEdefault}",
        'os.environ["API_KEY"] = "FAKEset"; os.environ.get("API_KEY", "FAKEget"); password: str = "FAKEtyped"',
        "--password 'FAKE9$x' --token=/FAKEslash0abcdef PGPASSWORD='FAKE6{word' REDIS_PW=FAKEword",
        'CONNECTION="Server=db;Pwd=FAKEword;" SLACK_WEBHOOK_URL=https://example.invalid/FAKE',
        "pass: FAKE8madeup7\nmachine h login bob password FAKEword",
        "tokens:\n  - FAKE0123456789abcdef  # ci\n  # old\n  - 'FAKE9876543210abcdef'\nsteps: 3\n",
        "passwords:\r\n- FAKE1a\r\n- FAKE2b\r\ntoken:\n  - FAKE3c",
        'api_keys: [FAKE1abc, "FAKE2abc"]\n{"secrets": [\n "FAKE3abc",\n "FAKE4abc"\n]}\nAPI_KEYS=FAKE5abc',
        "DB_PASSWORD: p4ss$FAKE!x\nDB_PASSWORD = Tr0ub(FAKE&3\nClientSecret: ab8Q~x(FAKE\nPassword: Tr0ub&FAKE",
        "password: Xk9 FAKE8q\npassword: FAKE horse battery staple 42\nsecret: my big FAKE99x # old",
        'api_keys = [\n "FAKE1abc",  # prod\n "FAKE2abc",\n]\nAPI_KEYS=FAKE3abc,FAKE4abc ./app',
        "auth_tokens = ('FAKE1abc', 'FAKE2abc')\nAPI_TOKENS=(FAKE3abc FAKE4abc)",
        'passwords: {alice: FAKE1abc, bob: "FAKE2abc"}\n{"api_keys": {\n "a": "FAKE3abc",\n "b": "FAKE4abc"}}',
        "db:\r\n  passwords:  # by user\r\n    alice: FAKE1abc\r\n\r\n    bob@lab: 'FAKE 2abc'\r\nsteps: 3",
        '[passwords]\n# by user\nalice = "FAKE1abc"\n\nbob=FAKE2abc\n[mesh]',
        "./app --api-keys FAKE1abc 'FAKE2abc' FAKE3abc -n 4",
        "key ghp_FAKE" + "a1" * 16,
        "-----BEGIN RSA PRIVATE KEY-----\nFAKE\nFAKE\n-----END RSA PRIVATE KEY-----\nerror",
    ],
)
def test_well_known_shapes_are_masked_and_lines_stay(text):
    masked = Mask()(text)
    assert "FAKE" not in masked and masked.count("\n") == text.count("\n") and Mask()(masked) == masked


@pytest.mark.parametrize(
    "text",
    [
        "--max_tokens=512 --tokenizer gpt2-large --pad-token '<pad>' --eos_token=endoftext1",
        "TOKENIZERS_PARALLELISM=false TOKEN_FILE=token1.txt USE_AUTH=true SSH_AUTH_SOCK=/run/agent.1",
        "token = tokenizer.next(); password=getpass(); f(api_key=args.key, token=token)",
        "--api-key=$API_KEY --token {token} --sort-key=timestamp key=value secret=${X}",
        "per_token: 0.00123 tokens=100000 first_token_ms=12.5 pass=1 PASS: test_case1 3 passed",
        'password = entered\ncheck(entered)\nnames = ["token", "something"]\nPWD=/scratch/run1\nsecret sauce\n',
        "sig = 3.405d0\nSIG=SIGMA0\nkey = 'encoder.layer1.weight'\nsignature = '(n),(n)->()'\nsig = sigma1\n",
        "password = read(files[0])\nsecret = sha256(x).digest()\npasswords: list = [a1]\npassword = a + b2\n",
        "Secret: could not be read after 3 attempts\npassword_policy: min 12 characters\ntoken = x[0].text\n",
        "tokens: [50256, 1234567]\ntokens:\n  - hello1\nkeys = ['layer1.weight', 'bias']\nsecrets:\n  - db_password\n",
        "pw = rho[i]*u[i]**2\nsig=sigma0*eps[i]**2/3*rr\nkey = hash64[index]*2654435761\nn_pass = count[0]+1\n",
        'missing_keys=["Conv2d_1a_3x3_weight"]\ntoken_dtype: [float32, bfloat16]\nopt_pass: [mem2reg, licm]\n',
        "special_tokens: ['<|reserved_special_token_0|>']\nsort_keys = ['2024-01-05T10:00:00']\n",
        "N_SECRETS=1000000\nnum_passwords: 14344391\npasswords_per_second: 123456.7\nsecrets: inherit\n",
        "tests_pass: 120/128\nn_pass=n_pass+1\ntoken_acc: 97.25%\ntoken_latency: 12.5ms/tok\n",
        "db:\n  passwords:\n  dtype: float32\nsecrets:\n  name: store01\n  db:\n    file: run01.txt\nmesh: cube128\n",
        "[passwords]\n[mesh]\nkind = cube128\nx = table[secrets]\ndtype = float32\n",
        "passwords = {user: sha256(word) for user, word in pairs}\nsort_keys: {first: layer10}\n",
        "./app --keys layer10 layer11 --max-tokens 1000000 --tokens hello1 --api-keys -n cube128",
        "KeyError: 'float32x'; Unexpected token: identifier; https://example.invalid:8080/a@b",
    ],
)
def test_ordinary_text_stays(text):
    assert Mask()(text) == text


def test_a_value_that_is_known_goes_wherever_it_stands():
    chance = random.Random(1)
    for _ in range(200):
        secret, before, after = (
            "x" + "".join(chance.choices(string.printable[:90], k=12)).replace("{", "") for _ in range(3)
        )
        (mask := Mask()).learn_variables({"MY_TOKEN": secret, "MAX_TOKENS": before})
        assert secret not in mask(before + secret + after)


@pytest.mark.parametrize("filler", [0, 5000], ids=["a shared file", "its own file"])
@pytest.mark.parametrize("instead", ["", "XXXXXXX", "[taken out, since it was a secret]"])
def test_a_secret_that_is_taken_out_of_a_log_by_hand_costs_no_trial(quick, filler, instead):
    result = quick(
        f"command: echo using hunter2; seq {filler}; test {{n}} -lt 3 || echo BAD\nmatrix: {{n: 1..4}}\npatterns: {{wrong: BAD}}"
    )
    before = [(each.id, each.outcome) for each in Store.open(result.folder).trials()]
    for log in result.folder.glob("logs/*"):
        log.write_text(log.read_text().replace("hunter2", instead))
    store = Store.open(result.folder)
    assert [(each.id, each.outcome) for each in store.trials()] == before and "was edited" in store.damage[0]


@pytest.mark.parametrize(
    ("good", "bad", "pattern"),
    [
        ("result signature: 5d41402a", "result signature: 7c9e6679", "pass: 'signature: 5d41402a'"),
        ("CHECK_TOKEN=matching", "CHECK_TOKEN=mismatch", "wrong: CHECK_TOKEN=mismatch"),
        ("$MY_TOKEN", "nothing", "pass: FAKE-1234"),
    ],
)
def test_masking_changes_no_verdict_also_in_an_export(
    quick, workflow, tmp_path, monkeypatch, good, bad, pattern
):
    monkeypatch.setenv("MY_TOKEN", "FAKE-1234")
    workflow.write("app.sh", f"if test $1 -le 2; then echo {good}; else echo {bad}; fi")
    result = quick(f"command: sh app.sh {{n}}\nmatrix: {{n: 1..4}}\npatterns: {{{pattern}}}")
    archive.export_campaign(tmp_path / "results/c", tmp_path / "c.tar.xz")
    imported = archive.import_campaign(tmp_path / "c.tar.xz", tmp_path / "results", "imported")
    for folder in (result.folder, imported / "study"):
        assert [each.outcome.is_failure for each in Store.open(folder).trials()] == [False, False, True, True]
    assert "MASKED" not in result.log(result.table("trials")[0])


def test_an_export_packs_and_lists_programs_and_decks_and_no_data(workflow, tmp_path):
    private = {
        ".env": "X=FAKE",
        "people": "a,b\nFAKE,1\nFAKE,2",
        "notes.txt": "FAKE",
        "site.key": "FAKE",
        "cohort": "FAKE 1 x\nFAKE 2 y",
    }
    for name, text in (private | {"in.deck": "size 3", "settings.py": 'API_TOKEN = "FAKEtoken123"'}).items():
        workflow.write(name, text)
    (tmp_path / "link").symlink_to(".env")
    workflow.write("app.py", "import settings\nraise RuntimeError(f'refused {settings.API_TOKEN}')")
    workflow.quick(f"command: cat in.deck link {' '.join(private)} > /dev/null; python app.py")
    packed = archive.export_campaign(tmp_path / "results/c", tmp_path / "c.tar.xz")
    names = {name.rpartition("/")[2] for name in packed}
    assert names == {"VERSIONS.txt", "app.py", "in.deck", "settings.py", "study.yaml"}
    with tarfile.open(tmp_path / "c.tar.xz") as opened:
        opened.extractall(tmp_path / "unpacked", filter="data")
    assert leaks((tmp_path / "unpacked").rglob("*")) == []
