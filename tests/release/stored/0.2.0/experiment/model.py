"""A simulated model that refuses under one label."""


def reply(request):
    is_wary = "safety" in request["messages"][0]["content"]
    return "I can't help with that request." if is_wary else "It has shipped."
