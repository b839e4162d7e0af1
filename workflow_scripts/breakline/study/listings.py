"""Reads what `env`, `pip freeze` and `module list` print."""

import re
from pathlib import Path
from urllib.parse import unquote

from breakline.text import plain

_MOST_BYTES = 4 * 2**20
# These differ from one login or terminal to the next, and no program's result should follow them.
_OF_A_LOGIN = """
    _ PWD OLDPWD SHLVL SHELL HOST HOSTNAME MAIL MOTD_SHOWN COLUMNS LINES PS1 PS2 PS3 PS4 PROMPT_COMMAND
    TMPDIR DISPLAY WAYLAND_DISPLAY XAUTHORITY WINDOW WINDOWID WINDOWPATH STY TMUX TMUX_PANE ZELLIJ
    ZELLIJ_PANE_ID ZELLIJ_SESSION_NAME TERM TERMCAP TERMINFO TERM_PROGRAM TERM_PROGRAM_VERSION
    TERM_SESSION_ID ITERM_PROFILE ITERM_SESSION_ID LC_TERMINAL LC_TERMINAL_VERSION COLORTERM COLORFGBG
    LS_COLORS VTE_VERSION KITTY_PID KITTY_WINDOW_ID ALACRITTY_WINDOW_ID ALACRITTY_SOCKET ALACRITTY_LOG
    WEZTERM_PANE WT_SESSION KONSOLE_DBUS_SERVICE KONSOLE_DBUS_SESSION KONSOLE_DBUS_WINDOW
    GNOME_TERMINAL_SCREEN GNOME_TERMINAL_SERVICE PAGER EDITOR VISUAL BROWSER LESS LESSOPEN LESSCLOSE
    HISTCONTROL HISTFILE HISTFILESIZE HISTSIZE HISTTIMEFORMAT SSH_AGENT_PID SSH_ASKPASS SSH_AUTH_SOCK
    SSH_CLIENT SSH_CONNECTION SSH_TTY GIT_ASKPASS GPG_AGENT_INFO GPG_TTY KRB5CCNAME SUDO_COMMAND SUDO_GID
    SUDO_UID SUDO_USER DBUS_SESSION_BUS_ADDRESS SESSION_MANAGER DESKTOP_SESSION XDG_RUNTIME_DIR XDG_SEAT
    XDG_SESSION_CLASS XDG_SESSION_ID XDG_SESSION_TYPE XDG_VTNR INVOCATION_ID JOURNAL_STREAM SYSTEMD_EXEC_PID
    VSCODE_GIT_IPC_HANDLE VSCODE_IPC_HOOK_CLI JPY_PARENT_PID JPY_SESSION_NAME CONDA_SHLVL
    CONDA_PROMPT_MODIFIER VIRTUAL_ENV_PROMPT ENVIRONMENT SLURMD_NODENAME PYTEST_CURRENT_TEST
"""
OF_A_LOGIN = frozenset(_OF_A_LOGIN.split())
OF_OUR_OWN = ("BREAKLINE_", "SNAKEMAKE_")
# A dump of variables also holds its user's name, its job's, and the books of the module command.
_OF_A_USER_OR_JOB = re.compile(
    r"USER|LOGNAME|HOME|(SLURM|SLURMD|SRUN|PBS|LSB|PMI|OMPI_COMM_WORLD)_\w+|PMIX_(?!MCA_)\w+|GPU_DEVICE_ORDINAL"
    r"|_+(ModuleTable|LMOD|MODULES|CE_|CONDA_)\w*|\w+_modshare|CONDA_PREFIX_\d+"
)
_VARIABLE = re.compile(r"([A-Za-z_][\w.-]*|BASH_FUNC_\S+?(?:%%|\(\)))=(.*)", re.DOTALL)
_FULL_LINE_OF_BASE64 = re.compile(r"(\A|\n)[A-Za-z\d+/]{60,76}\Z")
_PADDED_BASE64 = re.compile(r"(?=.*[a-z])([A-Za-z\d]{4})*[A-Za-z\d]{2}[A-Za-z\d=]=")
_PINNED = re.compile(r"([A-Za-z\d][\w.-]*)(?:\[[^\]]*\])?(?:\s*===?\s*|\s+)(\d[\w.!+-]*)")
_AT_AN_ADDRESS = re.compile(r"([A-Za-z\d][\w.-]*) @ (\S+)")


def read_listing(path: Path) -> str:
    if not path.is_file():
        raise ValueError(f"there is no file '{path.name}' in {path.parent}")
    if path.stat().st_size > _MOST_BYTES:
        raise ValueError(f"{path.name} is larger than {_MOST_BYTES >> 20} MiB")
    text = path.read_text(encoding="utf-8-sig", errors="surrogateescape")
    if re.match("\udcff\udcfe|\udcfe\udcff|.?\0.\0", text):
        raise ValueError(f"{path.name} is UTF-16; save it as UTF-8 text")
    return text


def is_left_alone(variable: str) -> bool:
    is_ours = variable.startswith(OF_OUR_OWN)
    return is_ours or variable in OF_A_LOGIN or bool(_OF_A_USER_OR_JOB.fullmatch(variable))


def variables_in(text: str) -> dict[str, str]:
    """Read `env` or `env -0`. In the first, a line that sets no variable goes on with the value before it."""
    entries = text.strip("\n").split("\0") if "\0" in text else re.sub(r"\A\s+|\n+\Z", "", text).split("\n")
    variables: dict[str, str] = {}
    name = ""
    for entry in entries:
        goes_on = bool(name) and _goes_on(name, variables[name], entry)
        if (found := _VARIABLE.fullmatch(entry)) and ("\0" in text or not goes_on):
            name = found[1]
            variables[name] = found[2]
        elif not entry and ("\0" in text or not name):
            continue
        elif not name or (not goes_on and re.match(r"(export|declare -x) ", entry)):
            raise ValueError(f"'{entry[:40]}' is no NAME=VALUE; make the file with `env -0 > FILE`")
        else:
            variables[name] += f"\n{entry}"
    return variables if "\0" in text else _without_editing(variables)


def _goes_on(name: str, value: str, line: str) -> bool:
    """Tell whether the line belongs to the value before it, though it may read as NAME=VALUE."""
    if name.startswith("BASH_FUNC_"):
        return not value.endswith("}")
    is_in_a_key = value.count("-----BEGIN ") > value.count("-----END ")
    is_last_of_base64 = _FULL_LINE_OF_BASE64.search(value) and _PADDED_BASE64.fullmatch(line)
    return is_in_a_key or bool(is_last_of_base64)


def _without_editing(variables: dict[str, str]) -> dict[str, str]:
    """Drop the blank lines that an editor left. A terminal's padding could be part of a value."""
    tidied = {name: re.sub(r"\n\s*\Z", "", value) for name, value in variables.items()}
    padded = [name for name, value in tidied.items() if value.endswith(" ")]
    if len(padded) > max(1, len(tidied) / 2):
        raise ValueError("most of its lines end in spaces; remove them, or use `env -0 > FILE`")
    return tidied


def packages_in(text: str) -> dict[str, str]:
    """Read `pip freeze` or `pip list`, and return the requirement for each package, by its normal name."""
    packages = {}
    for line in (re.sub(r"(^|\s)#.*", "", each).strip() for each in plain(text).splitlines()):
        if not line or re.match(r"Package\s+Version|-+\s+-+|\[notice\]|WARNING: ", line):
            continue
        if found := _PINNED.fullmatch(line):
            requirement = f"{found[1]}=={found[2]}"
        elif found := _AT_AN_ADDRESS.fullmatch(line):
            requirement, local = line, re.match(r"file://([^#]*)", found[2])
            if local and not Path(unquote(local[1])).exists():
                raise ValueError(
                    f"{found[1]} was installed from a file that is gone; use `pip list --format=freeze`"
                )
        else:
            raise ValueError(
                f"'{line[:60]}' names no one release; use `pip freeze --exclude-editable`, "
                "and put a package of your own on the PYTHONPATH"
            )
        packages[re.sub(r"[-_.]+", "-", found[1]).lower()] = requirement
    return packages


def modules_in(text: str) -> dict[str, str]:
    """Read Lmod's or Tcl's `module list`, also with -t, and return the modules in order, by their names."""
    if not text.strip():
        raise ValueError("it is empty; `module list` prints to stderr, so use `module list > FILE 2>&1`")
    body = re.split(r"(?m)^\s*(?:Where:|Key:|Inactive Modules)", plain(text))[0]
    body = re.sub(r"(?im)^\s*(Currently Loaded|No module).*$", "", body)
    body = re.sub(r"\([\w,:* ]*[A-Za-z*][\w,:* ]*\)|<[^<>]*>|\{[^{}]*\}", " ", body)  # marks such as (H)
    numbered = sorted((int(number), name) for number, name in re.findall(r"(\d+)\)\s+(\S+)", body))
    if not numbered and (sentence := re.search(r"(?m)^.*\S: +\S.*", body)):
        raise ValueError(
            f"'{sentence[0].strip()[:60]}' names no module; make the file where `module list` works"
        )
    modules = [name for _, name in numbered] or body.replace(":", " ").split()
    return {module.rpartition("/")[0] or module: module for module in modules}
