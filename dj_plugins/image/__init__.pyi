from .blur import ImageBlurMapper as ImageBlurMapper
from .dedup import ImageDeduplicator as ImageDeduplicator
from .filters import ImageAspectRatioFilter as ImageAspectRatioFilter
from .filters import ImageShapeFilter as ImageShapeFilter
from .filters import ImageSizeFilter as ImageSizeFilter
from .loaded import LoadedImage as LoadedImage
from .loaded import LoadedImages as LoadedImages
from .loaded import UsesImages as UsesImages
