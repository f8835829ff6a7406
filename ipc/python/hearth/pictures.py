"""Pictures for a chat's messages."""

import math
import os
from dataclasses import dataclass, field
from typing import IO, TYPE_CHECKING

from .errors import HearthError

if TYPE_CHECKING:
    from PIL.Image import Image

# The most that the daemon takes.
MAX_PIXELS = 1 << 24
# The most that is decoded: more than a 108 MP photo has.
MAX_FILE_PIXELS = 1 << 27
FORMATS = ("JPEG", "PNG", "WEBP")


@dataclass(frozen=True)
class Picture:
    """A decoded, upright picture. The daemon resizes it and cuts it into tiles for the model.

    Attributes:
        width: In pixels.
        height: In pixels.
        rgb: Red, green and blue bytes for each pixel, in rows from the top. A NumPy array of
            uint8 works too, with the shape (height, width, 3). It is empty in the messages of a
            stored conversation.
        position: How many characters of the message's content come before the picture.
        max_tiles: The most tiles to cut it into. Fewer are quicker, and show less detail.
    """

    width: int
    height: int
    rgb: bytes = field(repr=False)
    position: int = 0
    max_tiles: int | None = None

    @classmethod
    def open(
        cls,
        source: "str | os.PathLike[str] | IO[bytes] | Image",
        position: int = 0,
        max_tiles: int | None = None,
    ) -> "Picture":
        """Reads a JPEG, PNG or WebP file, or takes a PIL image. This needs Pillow.

        The picture is turned as its EXIF data says, and put on white where it is transparent. One
        of more pixels than the daemon takes is scaled down.

        Raises:
            HearthError: "bad_file" for a file that is damaged, absurdly large or in another format.
            OSError: The file cannot be opened.
        """
        from PIL import Image, UnidentifiedImageError

        if isinstance(source, str | os.PathLike):
            with open(source, "rb") as file:
                return cls.open(file, position, max_tiles)
        try:
            given = source if isinstance(source, Image.Image) else Image.open(source, "r", FORMATS)
            image = _for_the_daemon(given)
        except UnidentifiedImageError:
            raise HearthError("bad_file", "the picture is not a JPEG, PNG or WebP file") from None
        except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
            raise HearthError("bad_file", f"cannot decode the picture: {error}") from None
        return cls(image.width, image.height, image.tobytes(), position, max_tiles)


def _for_the_daemon(image: "Image") -> "Image":
    from PIL import Image, ImageOps

    if (pixels := image.width * image.height) > MAX_FILE_PIXELS:
        raise ValueError(f"it has {pixels} pixels, and the limit is {MAX_FILE_PIXELS}")
    image = ImageOps.exif_transpose(image)
    if image.mode.startswith("I;16"):
        # Pillow's own conversion clips 16-bit grey, and leaves nearly all of it white.
        image = Image.frombytes("L", image.size, image.convert("I").tobytes("raw", "I;16B")[::2])
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    image = image.convert("RGB")
    factor = max(1, math.isqrt(pixels // MAX_PIXELS))
    while math.ceil(image.width / factor) * math.ceil(image.height / factor) > MAX_PIXELS:
        factor += 1
    return image.reduce(factor)
