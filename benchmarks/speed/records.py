"""The records that simulated tasks leave: their calls, tool results, stops and transcripts."""

from datetime import timedelta
from random import Random

from governance.interfaces.demo.scripts import SCRIPTS, tools_of
from sidecar.providers.chat import read_request
from sidecar.task import CapturedTask, Origin
from sidecar.transcript import Transcript
from sidecar.vocabulary import Via


def simulated_records(recorder, tasks, end):
    """The demo's scripts, assessed for real, with the default share of transcripts kept."""
    random, weights = Random(1), [script.weight for script in SCRIPTS]
    for number, script in enumerate(random.choices(SCRIPTS, weights, k=tasks)):
        request = read_request({"messages": script.whole, "tools": tools_of(script.agent)})
        origin = Origin(Via.PROXY, script.agent, script.category, model="mock")
        transcript = Transcript(request.steps, 1, request.tools)
        time = end - timedelta(milliseconds=10 * (tasks - number))
        ids = random.randbytes(12).hex(), random.randbytes(12).hex()
        yield from recorder.whole_task(CapturedTask(*ids, transcript, origin, time)).items
