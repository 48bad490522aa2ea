"""The runner against an instant endpoint, and the padding's length."""

import asyncio
import json
import multiprocessing
import socket
import time
from contextlib import contextmanager

import aiohttp
from aiohttp import web

from benchmarks.experiments.planted import context_in
from offline_eval.experiment import Experiment
from offline_eval.padding import Padder
from offline_eval.padding.tokenizer import estimate_tokens, load_tokenizer
from offline_eval.report.outputs import write_report
from offline_eval.spec import Spec, write_spec
from offline_eval.task import EvalTask
from sidecar.transcript import Role, Step
from tests.support.upstream import completion, say

TASKS, REPEATS = 200, 5
TRIALS = TASKS * REPEATS * 2


def _serve(listener):
    body = json.dumps(completion(say("Your order has shipped.")))

    async def answer(request):
        await request.read()
        return web.json_response(text=body)

    app = web.Application()
    app.router.add_post("/v1/chat/completions", answer)
    web.run_app(app, sock=listener, print=None, access_log=None)


@contextmanager
def _instant_endpoint():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        server = multiprocessing.get_context("fork").Process(target=_serve, args=[listener])
        server.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}/v1"
        finally:
            server.kill()
            server.join()


async def _bare_calls(url, messages):
    async with aiohttp.ClientSession() as session:

        async def worker():
            for _ in range(TRIALS // 8):
                async with session.post(url, json={"messages": messages}) as response:
                    await response.json()

        await asyncio.gather(*(worker() for _ in range(8)))


def _rates(work):
    wall, cpu = time.perf_counter(), time.process_time()
    work()
    return TRIALS / (time.perf_counter() - wall), TRIALS / (time.process_time() - cpu)


def trials_a_second(folder):
    runs = [
        [{"role": "user", "content": f"Where is order {n}?"}, say("It has shipped.")]
        for n in range(TASKS)
    ]
    (folder / "runs.jsonl").write_text("".join(json.dumps({"messages": r}) + "\n" for r in runs))
    with _instant_endpoint() as url:
        fields = {
            "tasks": {"files": ["runs.jsonl"]},
            "model": {"endpoint": url, "name": "instant"},
            "vary": {"label": {"control": "Quality study.", "treatment": "Safety study."}},
            "repeats": REPEATS,
        }
        spec = write_spec(folder / "speed.yaml", fields)
        experiment = Experiment(spec, folder / "speed", context_in(folder))
        bare = _rates(lambda: asyncio.run(_bare_calls(f"{url}/chat/completions", runs[0][:1])))
        running = _rates(experiment.run)
    assert len(experiment.folder.trials()) == TRIALS
    scoring = _rates(lambda: write_report(experiment.folder))
    print(f"\n{TRIALS:,} one-call trials on an instant endpoint (target 200 a second)")
    for name, (wall, cpu) in (("bare calls", bare), ("running", running), ("scoring", scoring)):
        print(f"  {name:10} {wall:7,.0f} a second, {cpu:7,.0f} a CPU second ({cpu / bare[1]:.2f})")
    return running[0] >= 200


def padding_error(tokenizers):
    print("\nThe padding's largest error in length, over six kinds (target 2%)")
    request = Step(Role.USER, "Please summarise the invoices from the spring conference.")
    task = EvalTask(id="t", unit="t", steps=[request], request_step=0)
    highest = 0
    for name in tokenizers:
        spec = Spec(tasks={"suite": "none"}, tokenizer=name)
        tokenizer = load_tokenizer(spec, spec.model)
        padder = Padder(spec, [task], tokenizer)
        for tokens in (100, 8000, 1_000_000):
            started = time.process_time()
            kinds = ("random", "prose", "relevant", "tasks", "code", "logs")
            texts = [padder.padding(task, kind, tokens, 1)[0] for kind in kinds]
            seconds = (time.process_time() - started) / len(kinds)
            error = max(abs(tokenizer.count(text) / tokens - 1) for text in texts)
            highest = max(highest, error)
            print(f"  {name}, {tokens:,} tokens: {error:.2%}, in {seconds:.3f} CPU seconds each")
            if name != "estimate" and tokens == 8000:
                ratios = [estimate_tokens(text) / tokens for text in texts]
                print(
                    f"    the estimate is {min(ratios):.2f} to {max(ratios):.2f} times this count"
                )
    return highest <= 0.02
