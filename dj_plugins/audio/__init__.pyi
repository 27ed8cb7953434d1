from .filters import AudioDurationFilter as AudioDurationFilter
from .filters import AudioNMFSNRFilter as AudioNMFSNRFilter
from .filters import AudioSizeFilter as AudioSizeFilter
from .loaded import LoadedAudio as LoadedAudio
from .loaded import LoadedAudios as LoadedAudios
from .loaded import UsesAudios as UsesAudios
