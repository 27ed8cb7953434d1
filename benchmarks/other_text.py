"""Write four corpora of other kinds of text, for `compare.py --corpus`.

    python benchmarks/other_text.py CORPUS.jsonl FOLDER [--megabytes 100]

They are the corpus's Chinese rows, its lines as captions, its rows joined into books, and Python's
standard library as code. Each is repeated up to the size, with a last line that names the copy.
"""

import argparse
import json
import sysconfig
from itertools import count
from pathlib import Path


def kinds(texts: list[str]) -> dict[str, list[str]]:
    library = Path(sysconfig.get_path("stdlib"))
    sources = sorted(path for path in library.rglob("*.py") if "site-packages" not in path.parts)
    return {
        "chinese": [t for t in texts if sum("\u4e00" <= c <= "\u9fff" for c in t[:200]) > 60],
        "captions": [line[:80] for text in texts for line in text.splitlines() if line.strip()],
        "books": ["\n".join(texts[at : at + 300]) for at in range(0, len(texts), 300)],
        "code": [path.read_text("utf-8", "replace") for path in sources],
    }


def write(texts: list[str], path: Path, size: float) -> None:
    with path.open("wb") as file:
        for number in count():
            copy, at = divmod(number, len(texts))
            row = {"id": number, "text": f"{texts[at]}\nCopy {copy}." if copy else texts[at]}
            file.write(json.dumps(row, ensure_ascii=False).encode() + b"\n")
            if file.tell() >= size:
                return


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("corpus", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--megabytes", type=float, default=100)
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    texts = [json.loads(line)["text"] for line in arguments.corpus.read_bytes().splitlines()]
    for name, rows in kinds(texts).items():
        if rows:
            write(rows, arguments.folder / f"{name}.jsonl", arguments.megabytes * 1e6)


if __name__ == "__main__":
    main()
