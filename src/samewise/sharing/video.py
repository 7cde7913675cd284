"""A scene as a GIF, or as an MP4 by way of ffmpeg."""

import shutil
import subprocess
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from samewise import files
from samewise.data.decode import Pixels
from samewise.data.pixel_format import eight_bit
from samewise.data.write import draw_grid
from samewise.errors import SamewiseError
from samewise.progress import track
from samewise.sharing.scenes import Moment, Scene

FRAMES_PER_SECOND = 25  # a GIF counts in hundredths of a second


def write_video(path: Path, scene: Scene, seconds: float) -> None:
    write = {".gif": _write_gif, ".mp4": _write_mp4}.get(path.suffix.lower())
    if not write:
        raise SamewiseError(f"{path} is not the name of a video; end it in .gif or .mp4.")
    count = round(seconds * FRAMES_PER_SECOND)
    with files.replacing(path) as temporary:
        write(temporary, track(_frames(scene, count), count, "Drawing frames"))


def _frames(scene: Scene, count: int) -> Iterator[Pixels]:
    for number in range(count):
        here, share = divmod(number * scene.stops / count, 1)
        eased = share**2 * (3 - 2 * share)
        headings, columns = zip(*scene.columns(Moment(int(here), (int(here) + 1) % scene.stops, eased)), strict=True)
        images = torch.stack(columns, 1).permute(0, 1, 3, 4, 2).cpu().numpy()
        yield draw_grid(eight_bit(3).restore(images), eight_bit(3), headings)


def _write_gif(path: Path, frames: Iterator[Pixels]) -> None:
    images = map(Image.fromarray, frames)
    next(images).save(path, "GIF", save_all=True, append_images=images, duration=1000 // FRAMES_PER_SECOND, loop=0)


def _write_mp4(path: Path, frames: Iterator[Pixels]) -> None:
    if not (ffmpeg := shutil.which("ffmpeg")):
        raise SamewiseError("An MP4 needs the ffmpeg program; install it, or write a .gif.")
    height, width, _ = (first := next(frames)).shape
    reading = f"-v error -f rawvideo -pix_fmt rgb24 -s {width}x{height} -r {FRAMES_PER_SECOND} -i pipe:"
    # Players want H.264 with its colours at half size, and so even sides.
    encoding = "-vf pad=ceil(iw/2)*2:ceil(ih/2)*2:color=white -pix_fmt yuv420p -crf 16 -movflags +faststart -f mp4 -y"
    command = ffmpeg, *reading.split(), *encoding.split(), f"file:{path}"
    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdin
        with suppress(BrokenPipeError):
            for frame in chain([first], frames):
                process.stdin.write(np.ascontiguousarray(frame).data)
        complaint = process.communicate()[1].decode(errors="replace").strip().partition("\n")[0]
    if process.returncode:
        raise SamewiseError(f"ffmpeg failed ({complaint}); mend that, or write a .gif.")
