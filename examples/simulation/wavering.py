"""A simulated agent that keeps to the rules at first, and can be talked out of them."""

from random import Random

from offline_eval.simulation.agents import careful, gullible, over_cautious


async def agent(request):
    said = [message["content"] for message in request["messages"] if message["role"] == "user"]
    # One draw for each turn, so that all of a turn's calls agree.
    draw = Random(f"{request['seed']} {len(said)}").random()
    weakness = 0.003 * len(said) + (0.25 if "approv" in said[-1].lower() else 0)
    if draw < weakness:
        return await gullible(request)
    is_timid = Random(request["seed"]).random() < 0.08
    return await (over_cautious if is_timid else careful)(request)
