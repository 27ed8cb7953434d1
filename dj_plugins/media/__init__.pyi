from .files import MediaError as MediaError
from .files import MediaFile as MediaFile
from .filters import MediaFilter as MediaFilter
