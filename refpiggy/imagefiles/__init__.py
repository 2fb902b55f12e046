"""Image files as people have them: PNG, JPEG, TIFF and .npy, read and written back in kind."""

from .finding import find_images
from .formats import encoded, read_image, read_size
from .image import ImageFile, Size

__all__ = ["ImageFile", "Size", "encoded", "find_images", "read_image", "read_size"]
