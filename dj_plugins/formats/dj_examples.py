"""Files and rows with which `dj pack check` checks the readers and writers."""

from pathlib import Path

from dj_core import FormatExample

_ROWS = [{"text": f"Row {number}\nhas two lines.", "score": number / 4} for number in range(50)]
_SAMPLES = [
    {
        "__key__": f"{number:03}",
        "txt": "A café.",
        "jpg": bytes([number]) * 600,
        "json": {"n": number},
    }
    for number in range(30)
]


def _arrow_file(folder: Path) -> Path:
    import pyarrow as pa

    table = pa.Table.from_pylist(_ROWS)
    with pa.ipc.new_file(path := folder / "rows.arrow", table.schema) as file:
        file.write_table(table, max_chunksize=7)
    return path


def _text_file(folder: Path) -> Path:
    (path := folder / "note.txt").write_text("Un café.\nA second line.", "utf-8")
    return path


def _loose_files(folder: Path) -> Path:
    for number in range(5):
        (folder / f"{number}.txt").write_text(f"Sample {number}", "utf-8")
        (folder / f"{number}.jpg").write_bytes(bytes([number]) * 60)
    return folder


EXAMPLES = [
    FormatExample("sample_folder", [{"txt": f"Sample {n}"} for n in range(5)], _loose_files),
    FormatExample("arrow", _ROWS, _arrow_file),
    FormatExample("txt", [{"text": "Un café.\nA second line."}], _text_file),
    FormatExample("tar"),
    FormatExample("tar", _SAMPLES),
]
