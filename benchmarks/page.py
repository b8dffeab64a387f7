"""How long a run's web page takes to write, and to open in Chromium. The peer is the run's plain table."""

import argparse
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from playwright.sync_api import sync_playwright

import harness


def seconds_to_write(run: Path, output: Path) -> float:
    started = time.perf_counter()
    subprocess.run([sys.executable, "-m", "harness", "report", run, "--output", output], check=True)
    return time.perf_counter() - started


def seconds_to_read(path: Path) -> tuple[float, float]:
    """The seconds until the findings are drawn, and from consent until the first episodes are listed."""
    with sync_playwright() as playwright:
        arguments = ["--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND"]
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=arguments)
        page = browser.new_page(viewport={"width": 1280, "height": 800}, offline=True)
        started = time.perf_counter()
        page.goto(path.as_uri())
        page.evaluate("new Promise((drawn) => requestAnimationFrame(() => setTimeout(drawn)))")
        opened = time.perf_counter()
        page.locator("#consent").click()
        page.locator(".episode").first.wait_for()
        return opened - started, time.perf_counter() - opened


def measure(run: Path, rounds: int = 3) -> None:
    times = []
    for _ in range(rounds):
        with tempfile.TemporaryDirectory() as scratch:
            table, page = Path(scratch) / "report.txt", Path(scratch) / "report.html"
            times.append((seconds_to_write(run, table), seconds_to_write(run, page), *seconds_to_read(page)))
            sizes = page.stat().st_size, sum(each.stat().st_size for each in Path(scratch).glob("report.files/*"))
    table, written, opened, listed = map(statistics.median, zip(*times, strict=True))
    print(f"{harness.load(run).status()['finished']:,} episodes, median of {rounds}")
    print(f"table: {table:.1f} s; page: {written:.1f} s, or {written / table:.1f}x the table")
    print(f"the page has {sizes[0] / 1e6:.1f} MB, and its folder {sizes[1] / 1e6:.0f} MB")
    print(f"it opens in {opened:.2f} s, and lists episodes {listed:.2f} s after consent", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.page", description=__doc__)
    parser.add_argument("run", type=Path, help="a run folder")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    measure(arguments.run, arguments.rounds)
