"""Every audio and video op takes each form of a file, and gives back that form."""

import base64
import io
from pathlib import Path

import av
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import dj_plugins.audio
import dj_plugins.video
from dj_core import Op, Pipeline
from dj_plugins.media import ReplacingMapper, pan, tone, write_video, write_wave
from tests.support.shards import members_of, packed

FORMS = {
    "path": str,
    "named": lambda path: {"bytes": None, "path": str(path)},
    "bytes": Path.read_bytes,
    "held": lambda path: {"bytes": path.read_bytes(), "path": path.name},
    "base64": lambda path: {"bytes": base64.b64encode(path.read_bytes()).decode(), "path": None},
}
PARAMS = {
    "audio_nmf_snr_filter": {"nmf_iter_num": 2},
    "video_extract_frames_mapper": {"output_format": "bytes"},
    "video_resize_resolution_mapper": {"max_width": 16},
    "video_split_by_duration_mapper": {"split_duration": 0.3, "keep_original_sample": False},
    "video_split_by_scene_mapper": {"min_scene_len": 2, "threshold": 40},
}
OPS = {
    op.entry_name: op
    for pack in (dj_plugins.audio, dj_plugins.video)
    for op in (getattr(pack, name) for name in pack.__all__)
    if isinstance(op, type) and issubclass(op, Op) and hasattr(op, "media_fields")
    if not vars(op).get("abstract")
}


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sources")
    write_wave(folder / "a.wav", np.concatenate([tone(0.1), tone(0.6) * 0, tone(0.1)]))
    write_video(folder / "a.mkv", [*pan(3, 32, 16), *pan(3, 32, 16, seed=1)])
    return {"audios": folder / "a.wav", "videos": folder / "a.mkv"}


def content_of(entry):
    if isinstance(entry, dict):
        held = entry["bytes"]
        return (
            base64.b64decode(held) if isinstance(held, str) else held or content_of(entry["path"])
        )
    return entry if isinstance(entry, bytes) else Path(entry).read_bytes()


def shape_of(entry):
    return {k: type(v) for k, v in entry.items()} if isinstance(entry, dict) else type(entry)


@pytest.mark.parametrize("name", OPS)
def test_every_form_gives_the_same_result_in_that_form(sources, tmp_path, monkeypatch, name):
    key = "audios" if name.startswith("audio") else "videos"
    pipeline, results = Pipeline([{name: PARAMS.get(name, {})}]), []
    for form, lone in [(form, lone) for form in FORMS for lone in (False, True)]:
        (folder := tmp_path / f"{form}-{lone}").mkdir()
        monkeypatch.chdir(folder)
        monkeypatch.setenv("DJ_PRODUCED_DATA_DIR", str(folder))
        entry, on_disk = FORMS[form](sources[key]), form in ("path", "named")
        result = pipeline.process([{key: entry if lone else [entry]}], survey=True)
        assert result.errors == []
        if lone and not (form == "path" and name == "video_split_by_duration_mapper"):
            entries = [row[key] for row in result.rows]
        else:
            (entries,) = [row[key] for row in result.rows]
        assert list(map(shape_of, entries)) == [shape_of(entry)] * (2 if "split" in name else 1)
        assert (entries != [entry]) == issubclass(OPS[name], ReplacingMapper)
        if not on_disk:
            assert list(folder.iterdir()) == []
            assert all(set(row) <= {key, "video_frames"} for row in result.rows)
        contents = list(map(content_of, entries))
        results.append((contents, result.stats[0], result.rows[0].get("video_frames")))
    assert results == results[:1] * len(results)


@pytest.mark.parametrize(
    ("suffix", "codec", "mark"),
    [("webm", "libvpx", b"webm"), ("mkv", "libx264", b"matroska"), ("mov", "libx264", b"qt  ")],
)
def test_bytes_without_a_name_keep_their_container(tmp_path, suffix, codec, mark):
    old = Path(write_video(tmp_path / f"a.{suffix}", pan(2), codec)).read_bytes()
    op = {"video_resize_resolution_mapper": {"max_width": 32}}
    (row,) = Pipeline([op]).process([{"videos": old}]).rows
    assert mark in row["videos"][:64]
    with av.open(io.BytesIO(row["videos"])) as new:
        assert [frame.width for frame in new.decode()] == [32, 32]


@pytest.mark.parametrize("name", [name for name in OPS if "split" in name])
def test_each_piece_is_a_sample_of_a_shard_and_a_row_of_a_table(sources, tmp_path, name):
    kind = name.partition("_")[0]
    source, op = sources[f"{kind}s"], {name: PARAMS.get(name, {})}
    member = source.suffix[1:]
    (tmp_path / "in.tar").write_bytes(
        packed({f"a.{member}": source.read_bytes(), "a.txt": b"words"})
    )
    pq.write_table(table := pa.table({member: [FORMS["held"](source)]}), tmp_path / "in.parquet")
    pipeline = Pipeline([op], np=1, text_keys="txt", **{f"{kind}_key": member})
    for suffix in ("tar", "parquet"):
        assert pipeline.run(tmp_path / f"in.{suffix}", tmp_path / f"out.{suffix}").rows_out == 2
    new = pq.read_table(tmp_path / "out.parquet")
    assert new.schema.field(member).type == table.schema.field(member).type
    first, second = (value["bytes"] for value in new[member].to_pylist())
    members = dict(members_of(tmp_path / "out.tar"))
    pieces = {f"a_0.{member}": first, f"a_1.{member}": second}
    assert members == pieces | {"a_0.txt": b"words", "a_1.txt": b"words"}


def test_a_column_of_held_and_named_videos_keeps_its_type_when_split(sources, tmp_path):
    table = pa.table({"videos": [FORMS[form](sources["videos"]) for form in ("held", "named")]})
    pq.write_table(table, tmp_path / "in.parquet")
    op = {"video_split_by_duration_mapper": {"split_duration": 0.3, "save_dir": str(tmp_path)}}
    assert Pipeline([op], np=1).run(tmp_path / "in.parquet", tmp_path / "out.parquet").rows_out == 6
    assert pq.read_table(tmp_path / "out.parquet")["videos"].type == table["videos"].type
