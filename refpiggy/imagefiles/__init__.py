"""Image files as people have them: PNG, JPEG, TIFF and .npy, read and written back in kind."""

from .finding import find_images
from .formats import read_image, read_size, write_image
from .image import ImageFile, Size

__all__ = ["ImageFile", "Size", "find_images", "read_image", "read_size", "write_image"]
