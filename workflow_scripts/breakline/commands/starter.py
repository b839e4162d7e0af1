"""A first study, and the JSON Schema that gives editors completion."""

import json
from pathlib import Path

from breakline.errors import UserError
from breakline.study.schema import Study


def json_schema() -> str:
    return json.dumps(Study.model_json_schema(), indent=1) + "\n"


def write_starter(path: Path) -> None:
    if path.exists():
        raise UserError(f"{path} exists; give another name")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(Path(__file__).with_name("starter.yaml").read_bytes())
    path.with_name("study.schema.json").write_text(json_schema(), encoding="utf-8")
    print(f"Wrote {path}. It runs as it is: breakline run {path}")
