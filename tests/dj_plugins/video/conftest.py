import pytest

from dj_plugins.media.samples import pan, tone, write_video

CODECS = {
    "mp4": "libx264",
    "mkv": "libx264",
    "ts": "libx264",
    "webm": "libvpx",
    "avi": "mpeg4",
    "h264": "libx264",
}


@pytest.fixture(scope="session")
def clips(tmp_path_factory):
    """3.5 seconds at ten frames a second, by suffix. The MP4 file has sound."""
    folder = tmp_path_factory.mktemp("clips")
    return {
        kind: write_video(
            folder / f"clip.{kind}", pan(35), codec, tone(3.5) if kind == "mp4" else None
        )
        for kind, codec in CODECS.items()
    }
