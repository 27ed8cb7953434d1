"""Cuts videos where the scene changes."""

from array import array
from collections.abc import Iterator
from fractions import Fraction
from typing import Any, Literal, Self

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveInt, model_validator

from dj_core import Mapped, Row
from dj_plugins.media import NewMedia, SplittingMapper, require, thread_share
from dj_plugins.video.decoding import Decoder, Pixels
from dj_plugins.video.encoding import encode_video
from dj_plugins.video.loaded import LoadedVideo, UsesVideos

_COMPARED_EDGE = 256  # PySceneDetect's thresholds are for frames that are reduced to this size.
_DEFAULT_FFMPEG_ARGS = "-movflags frag_keyframe+empty_moov"
_Weights = tuple[NonNegativeFloat, NonNegativeFloat, NonNegativeFloat, NonNegativeFloat]


class VideoSplitBySceneMapper(UsesVideos, SplittingMapper):
    """Cut a row's videos into one clip for each scene.

    PySceneDetect's detectors find the cuts. Every frame is in exactly one clip, and a video with
    one scene is left as it is.

    In a list of videos, the clips take the place of their source, and its token in the text is
    repeated for each. A field with a single video gives one row for each clip.
    """

    cost = 50_000.0
    forkable = False

    detector: Literal["ContentDetector", "AdaptiveDetector", "ThresholdDetector"] = Field(
        default="ContentDetector",
        description="`ContentDetector` cuts where a frame differs from the one before. "
        "`AdaptiveDetector` cuts where it differs far more than its neighbours do, which suits a "
        "moving camera. `ThresholdDetector` cuts at fades.",
    )
    threshold: NonNegativeFloat = Field(
        default=27.0,
        allow_inf_nan=False,
        description="For `ContentDetector`, the mean change in hue, saturation and value (0 to "
        "255) that makes a cut. For `AdaptiveDetector`, how many times the neighbours' change it "
        "must be; try 3. For `ThresholdDetector`, the mean pixel value at which a frame has faded.",
    )
    min_scene_len: NonNegativeInt = Field(
        default=15, description="The fewest frames from one cut to the next."
    )
    weights: _Weights = Field(
        default=(1.0, 1.0, 1.0, 0.0),
        description="The weights of hue, saturation, value and edges in the change between "
        "frames. `ThresholdDetector` does not use them.",
    )
    luma_only: bool = Field(
        default=False, description="Whether only brightness counts, in place of `weights`."
    )
    kernel_size: int | None = Field(
        default=None,
        ge=3,
        description="The odd number of pixels to which edges are widened, if they have a weight. "
        "By default, it follows from the frame's size.",
    )
    window_width: PositiveInt = Field(
        default=2, description="For `AdaptiveDetector`, the number of neighbours on each side."
    )
    min_content_val: NonNegativeFloat = Field(
        default=15.0, description="For `AdaptiveDetector`, the least change that can make a cut."
    )
    fade_bias: float = Field(
        default=0.0,
        ge=-1,
        le=1,
        description="For `ThresholdDetector`, where the cut lies, from -1 at the fade out to 1 at "
        "the fade in.",
    )
    add_final_scene: bool = Field(
        default=False,
        description="For `ThresholdDetector`, whether a fade out at the end starts a last clip.",
    )
    method: Literal[0, 1] = Field(
        default=0,
        description="For `ThresholdDetector`, 0 finds fades to black, and 1 finds fades to white.",
    )
    show_progress: bool = Field(
        default=False, description="This has no effect, as the run shows its own progress."
    )
    ffmpeg_extra_args: str = Field(
        default=_DEFAULT_FFMPEG_ARGS,
        description="This has no effect, as no ffmpeg program is run. It must be empty or left at "
        "its default.",
    )

    @model_validator(mode="after")
    def _can_be_done(self) -> Self:
        if self.ffmpeg_extra_args not in ("", _DEFAULT_FFMPEG_ARGS):
            raise ValueError("no ffmpeg program is run, so remove ffmpeg_extra_args")
        if self.kernel_size and self.kernel_size % 2 == 0:
            raise ValueError(f"kernel_size is {self.kernel_size}; make it odd")
        if not any(self.weights):
            raise ValueError("all weights are 0; raise at least one")
        return self

    def preflight(self) -> None:
        require(self.entry_name, "media", "cv2", "scenedetect")

    def setup(self) -> None:
        import cv2

        cv2.setNumThreads(min(cv2.getNumThreads(), thread_share()))

    def process(self, row: Row) -> Mapped:
        return self.split_files(row, row[self.videos], self._clips, self.video_special_token)

    def _clips(self, video: LoadedVideo) -> Iterator[NewMedia] | None:
        if not (cuts := self._cuts(video)):
            return None
        spans = zip([Fraction(0), *cuts], [*cuts, None], strict=True)
        return (
            encode_video(video, start=start, end=end, part=part)
            for part, (start, end) in enumerate(spans)
        )

    def _cuts(self, video: LoadedVideo) -> list[Fraction]:
        """Return the time of the first frame of each scene but the first."""
        from scenedetect import FrameTimecode

        detector, ticks, cuts = self._new_detector(), array("q"), []
        with video.container() as container:
            decoder, size = Decoder(video, container), None
            tick = Fraction(decoder.stream.time_base)
            for time, frame in decoder.frames():
                # Files that were joined may differ in size, so the first frame sets it.
                size = size or _reduced_size(frame.width, frame.height)
                pixels = _resized(decoder.reformat(frame, format="bgr24").to_ndarray(), size)
                cuts += detector.process_frame(FrameTimecode(len(ticks), video.fps), pixels)
                ticks.append(time // tick)
        if not ticks:
            raise video.undecodable()
        cuts += detector.post_process(FrameTimecode(len(ticks) - 1, video.fps))
        return sorted({ticks[cut.frame_num] * tick for cut in cuts if cut.frame_num})

    def _new_detector(self) -> Any:
        from scenedetect import AdaptiveDetector, ContentDetector, ThresholdDetector

        first = self.threshold, self.min_scene_len
        if self.detector == "ThresholdDetector":
            return ThresholdDetector(*first, self.fade_bias, self.add_final_scene, self.method)
        change = ContentDetector.Components(*self.weights), self.luma_only, self.kernel_size
        if self.detector == "AdaptiveDetector":
            return AdaptiveDetector(*first, self.window_width, self.min_content_val, *change)
        return ContentDetector(*first, *change)


def _reduced_size(width: int, height: int) -> tuple[int, int]:
    factor = max(width / _COMPARED_EDGE, height / _COMPARED_EDGE, 1)
    return max(round(width / factor), 1), max(round(height / factor), 1)


def _resized(pixels: Any, size: tuple[int, int]) -> Pixels:
    import cv2

    resized: Pixels = cv2.resize(pixels, size, interpolation=cv2.INTER_LINEAR)
    return resized
