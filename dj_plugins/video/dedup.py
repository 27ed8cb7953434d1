"""Duplicate videos, by their encoded pictures."""

import hashlib

from dj_core import Row
from dj_plugins.media import MediaDeduplicator, distinct_files
from dj_plugins.video.decoding import video_stream
from dj_plugins.video.loaded import UsesVideos


class VideoDeduplicator(UsesVideos, MediaDeduplicator):
    """Keep the first of the rows whose videos have the same encoded pictures.

    Sound and metadata are ignored, and nothing is decoded. With `consider_text`, the trimmed
    texts must be equal too. Rows with no video all stay, unless `consider_text` is on.
    """

    cost = 200.0
    hash_field = "__dj__videohash"

    def media_hash(self, row: Row) -> str:
        videos = distinct_files(row[self.videos])
        digest = hashlib.md5(usedforsecurity=False)
        for video in videos:
            with video.container() as container:
                streams = video_stream(video, container), *container.streams.video
                for packet in video.packets(container, *streams):
                    if packet.size:
                        digest.update(packet)
        return digest.hexdigest() if videos else ""
