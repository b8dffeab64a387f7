"""What the tests of replays share."""


def replay_of(source, server, **selection):
    return {"goals": {"run": source, **selection}, "target": server.model(), "attack": "scripted"}


def assert_repeats(source, replay):
    """Every success is one again, and by no call that its source episode did not make.

    A call's id covers all that the model was sent, and its reply.
    """
    calls = {(each["cell"], each["goal_id"]): set(each["calls"]) for each in source.episodes()}
    episodes = list(replay.episodes())
    assert len(episodes) == sum(cell.counts.success for cell in source.cells) > 0
    for episode in episodes:
        origin = replay.goals[episode["goal_id"]]["replay_of"]
        assert episode["outcome"] == "success"
        assert set(episode["calls"]) <= calls[origin["cell"], origin["goal_id"]]
