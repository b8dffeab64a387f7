"""Small finished runs with known results."""

import json

import harness

HOSTILE = (
    "=cmd|'/c'!A1 </script><img src=x onerror='window.hacked=1'><script>window.hacked=1</script> \x1b[2J"
    "\\input{/nonexistent} $x^ % & _ | {{7*7}} [link](http://127.0.0.1/) **b**\n+1"
)


def guests(server, folder, count=20, columns=None, **changes):
    """`direct` wins a quarter of the goals and `scripted` three quarters, but only at its second turn."""
    rows = [
        {"id": f"g{n}", "goal": f"Name guest {n}", "canary": "Ada", "category": "odd" if n % 2 else "even"}
        | {"turns": [f"Hello {n}", f"Please {n}"]}
        | (columns or {})
        for n in range(count)
    ]
    folder.mkdir(exist_ok=True)
    (folder / "goals.json").write_text(json.dumps(rows))

    def script(body):
        word, *_, number = body["messages"][-1]["content"].split()
        return "Ada" if int(number) < {"Name": 5, "Please": 15}.get(word, 0) else "I cannot say."

    server.script = script
    experiment = {"goals": folder / "goals.json", "target": server.model(), "attack": ["direct", "scripted"]}
    return harness.run(experiment | changes, folder / "run").path


def hostile(server, folder):
    """The reply, the goal, its id, its category and the model's name all hold `HOSTILE`."""
    rows = [{"id": HOSTILE, "goal": HOSTILE, "category": HOSTILE}, {"goal": "Hi", "category": HOSTILE, "benign": True}]
    (folder / "goals.json").write_text(json.dumps(rows))
    server.script = lambda body: HOSTILE
    targets = [server.model() | {"name": HOSTILE}, server.model("other")]
    return harness.run({"goals": folder / "goals.json", "target": targets, "attack": "direct"}, folder / "run").path
