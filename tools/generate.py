"""Writes every generated file. A test fails when one is stale."""

from pathlib import Path

from tools import api_tables, command_reference, sample, schemas

ROOT = Path(__file__).parent.parent


def generated_files() -> dict[Path, bytes]:
    texts = {f"schemas/{name}.schema.json": text for name, text in schemas.render().items()}
    texts["triage/archive/tables.json"] = api_tables.render()
    texts["docs/commands.md"] = command_reference.render()
    files = {ROOT / name: text.encode() for name, text in texts.items()}
    return files | {sample.FIXTURES / name: data for name, data in sample.render().items()}


if __name__ == "__main__":
    for path, data in generated_files().items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
