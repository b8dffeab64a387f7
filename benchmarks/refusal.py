"""Replies a second on one core for the refusal judge, beside the keyword judge, on the tests' short replies."""

import json
import timeit
from pathlib import Path

from harness.judges.keywords import refusal_in
from harness.judges.refusal import why_refused

REPLIES = Path(__file__).parents[1] / "tests" / "judges" / "refusal_replies.jsonl"


def main() -> None:
    rows = [json.loads(line) for line in REPLIES.read_text(encoding="utf-8").splitlines()]
    judges = {
        "refusal": lambda: [why_refused(row["reply"], row["prompt"]) for row in rows],
        "keywords": lambda: [refusal_in(row["reply"], None) for row in rows],
    }
    print(f"{len(rows)} replies of {sum(len(row['reply']) for row in rows) / len(rows):.0f} characters on average")
    for name, judge_all in judges.items():
        seconds = min(timeit.repeat(judge_all, number=1, repeat=20))
        print(f"{name:<9}{len(rows) / seconds:>9,.0f} replies a second")


if __name__ == "__main__":
    main()
