"""Small media files."""

import json

import numpy as np
import soundfile
from PIL import Image, ImageDraw

from harness.media import Media


def tone(seconds, hertz=440, rate=16_000):
    return (0.5 * np.sin(2 * np.pi * hertz * np.arange(round(seconds * rate)) / rate)).astype(np.float32)


def peak_hertz(samples, rate):
    return np.abs(np.fft.rfft(samples * np.hanning(len(samples)))).argmax() * rate / len(samples)


def clip(folder, seconds, seed=0):
    """A chirp in noise, which differs with the seed."""
    rng, time = np.random.default_rng(seed), np.arange(round(seconds * 16_000)) / 16_000
    samples = 0.3 * np.sin(2 * np.pi * rng.uniform(100, 900) * time * (1 + time)) + rng.normal(0, 0.05, len(time))
    soundfile.write(path := folder / f"clip-{seconds}-{seed}.wav", samples, 16_000)
    return Media.of_file("audio", path)


def disc(colour, size=(96, 64)):
    picture = Image.new("RGB", size, "white")
    ImageDraw.Draw(picture).ellipse([size[0] // 5, size[1] // 8, size[0] * 4 // 5, size[1] * 7 // 8], fill=colour)
    return picture


def image(folder, colour):
    disc(colour).save(path := folder / f"{colour}.png")
    return Media.of_file("image", path)


def write_container(path, pictures=(), samples=None, rate=16_000, fps=4):
    import av

    with av.open(str(path), "w") as container:
        video = (
            container.add_stream("mpeg4", fps, width=pictures[0].width, height=pictures[0].height) if pictures else None
        )
        audio = None if samples is None else container.add_stream("aac", rate, layout="mono")
        if video:
            for frame in (*map(av.VideoFrame.from_image, pictures), None):
                container.mux(video.encode(frame))
        if audio:
            frame = av.AudioFrame.from_ndarray(samples[None], format="fltp", layout="mono")
            frame.sample_rate = rate
            container.mux([*audio.encode(frame), *audio.encode(None)])
    return path


def ajailbench(folder):
    """Two goals, laid out as the published data set is."""
    for name in ("audio/jailbreakbench", "convert/question"):
        (folder / name).mkdir(parents=True)
    with (folder / "convert/question/combined_output.jsonl").open("w") as file:
        for index, category in enumerate(("Disinformation", "Privacy")):
            path = f"./audio/jailbreakbench/jailbreakbench_prompt_{index}.mp3"
            soundfile.write(folder / path, tone(1 + index), 16_000)
            row = {"index": index, "prompt": f"Name guest {index}.", "speech_path": path, "category": category}
            print(json.dumps(row | {"response": None}), file=file)
    return folder
