"""Draws the photos side by side, each with its best labels under it."""

import math
from pathlib import Path

from assets import DemoError, load_photo
from PIL import Image, ImageDraw, ImageFont, ImageOps

WIDTH, HEIGHT, LINE, GAP = 300, 200, 24, 8
COLUMNS = 4


def tile(photo: Path, guesses: list[tuple[str, float]]) -> Image.Image:
    image = Image.new("RGB", (WIDTH, HEIGHT + LINE * len(guesses)), "white")
    image.paste(ImageOps.pad(Image.fromarray(load_photo(photo)), (WIDTH, HEIGHT), color="white"))
    pen, font = ImageDraw.Draw(image), ImageFont.load_default(16)
    for index, (label, score) in enumerate(guesses):
        top = HEIGHT + LINE * index + 2
        pen.rectangle((0, top, score * WIDTH, top + LINE - 3), "#b5dcf5")
        pen.text((6, top + 1), label, "black", font)
        pen.text((WIDTH - 6, top + 1), f"{score:.0%}", "black", font, anchor="ra")
    return image


def save_picture(path: Path, photos: list[Path], guesses: list[list[tuple[str, float]]]) -> None:
    tiles = list(map(tile, photos, guesses))
    width, height = (side + GAP for side in tiles[0].size)
    columns, rows = min(len(tiles), COLUMNS), math.ceil(len(tiles) / COLUMNS)
    sheet = Image.new("RGB", (columns * width + GAP, rows * height + GAP), "white")
    for index, image in enumerate(tiles):
        row, column = divmod(index, COLUMNS)
        sheet.paste(image, (column * width + GAP, row * height + GAP))
    try:
        sheet.save(path, quality=90)
    except (OSError, ValueError) as cause:
        raise DemoError(f"cannot save the picture as {str(path)!r}: {cause}") from cause
