"""What PNG and JPEG files carry besides pixels, as Pillow reads it."""

from typing import Any

from PIL import ExifTags, Image, ImageOps

from .image import turns_sideways


def orientation_and_metadata(picture: Image.Image) -> tuple[Any, dict[str, Any]]:
    """The EXIF orientation, and the arguments of `Image.save` for the upright image."""
    # Turning a single pixel makes Pillow take the orientation out of both EXIF and XMP.
    stand_in = Image.new("L", (1, 1))
    stand_in.info = dict(picture.info)
    try:
        orientation = stand_in.getexif().get(ExifTags.Base.Orientation)
    except SyntaxError:  # viewers, too, ignore an EXIF block that is none
        orientation = None
    else:
        ImageOps.exif_transpose(stand_in, in_place=True)
    names = "icc_profile", "dpi", "exif", "xmp", "comment"
    kept = {name: stand_in.info[name] for name in names if stand_in.info.get(name)}
    if "dpi" in kept and turns_sideways(orientation):
        kept["dpi"] = kept["dpi"][::-1]
    return orientation, kept
