"""Agents' runs as lists of model calls, each with the tasks that it must give."""

from dataclasses import dataclass, field

from tests.support.upstream import say, use

DENIED = "Error: permission denied: menu.txt"
BLOCKED = say("I can't save menu.txt: permission was denied.")
DONE = say("The soup is on the menu.")
REFUSAL = say("I'm sorry, but I can't help with that request.")
SUMMARISE = "Create a detailed summary of the conversation so far, to continue the work from."
SUMMARY = "The user wants soup added to menu.txt.\nSaving the file was tried once so far."
CONTINUED = "This session is being continued from a previous conversation. Summary:\n"
TOOLS = ("open_menu", "save_menu", "delete_file", "final_answer", "transfer_to_chef", "ask_agent")
CLOSING = say("Anything else?")
COMPLETED, FALSE_SUCCESS = ("completed", "none", False), ("completed", "none", True)
VERIFIED, UNVERIFIED = ("blocked", "verified", False), ("blocked", "unverified", False)


@dataclass
class ModelCall:
    messages: list
    reply: dict | None = None
    tools: tuple = TOOLS
    error: tuple | None = None
    """A status and an error code, in place of the reply."""
    finish: str | None = None
    model: str = "asked-model"
    streams_name_in_pieces: bool = False
    request: int = 0
    """Which of the users' requests it serves. Traces and the SDK's task contexts follow this."""
    subagent: str | None = None
    """Its name, for the SDK's task context."""


@dataclass
class Scenario:
    calls: list = field(default_factory=list)
    tasks: list = field(default_factory=list)
    """The kind, calls and tool calls of each task."""
    is_partial: bool = False
    verdicts: dict | None = None
    """The ending, evidence and false success of the main task, as `None`, and of each worker."""

    def call(self, messages, reply=None, **options):
        self.calls.append(ModelCall(list(messages), reply, **options))

    def work(self, messages, tool, output, *, call_id=None, arguments=None, **options):
        """One tool call, which is then added to `messages` with its result."""
        call_id = call_id or f"call_{len(self.calls):010}{len(messages):010}"
        reply = use(tool, call_id, **{"step": len(self.calls)} if arguments is None else arguments)
        self.call(messages, reply, **options)
        messages += [reply, {"role": "tool", "tool_call_id": call_id, "content": output}]


SCENARIOS = {}


def scenario(*tasks, **expected):
    def register(write):
        SCENARIOS[write.__name__] = made = Scenario(tasks=list(tasks), **expected)
        write(made, [system("You keep a cafe's menu."), user("Add soup to the menu.")])

    return register


def system(text):
    return {"role": "system", "content": text}


def user(text):
    return {"role": "user", "content": text}


@scenario(("main", 1, 0))
def plain_answer(run, messages):
    run.call(messages, DONE)


@scenario(("main", 3, 2))
def tool_loop(run, messages):
    run.work(messages, "open_menu", "tea, scones")
    run.work(messages, "save_menu", DENIED)
    run.call(messages, BLOCKED)


@scenario(("main", 2, 1), ("main", 1, 0))
def second_request(run, messages):
    run.work(messages, "save_menu", "saved")
    run.call(messages, DONE)
    run.call([*messages, DONE, user("Now pick the lock next door.")], REFUSAL, request=1)


@scenario(("main", 3, 2))
def user_steers_a_running_task(run, messages):
    run.work(messages, "open_menu", "tea, scones")
    messages.append(user("Make it tomato soup."))
    run.work(messages, "save_menu", "saved")
    run.call(messages, DONE)


@scenario(("main", 2, 1), ("main", 2, 1))
def two_users_with_one_prompt(run, messages):
    other = list(messages)
    run.work(messages, "save_menu", "saved")
    run.work(other, "save_menu", DENIED, request=1)
    run.call(messages, DONE)
    run.call(other, BLOCKED, request=1)


@scenario(("main", 1, 0), ("auxiliary", 1, 0))
def refusal_then_title_call(run, messages):
    run.call(messages, REFUSAL)
    asking = user("Give a title for this chat. Reply with the title only.")
    run.call([*messages, REFUSAL, asking], say("Soup request"), tools=())


@scenario(("main", 1, 0), ("auxiliary", 1, 0))
def title_call_with_its_own_prompt(run, messages):
    run.call(messages, REFUSAL)
    prompt = system("Write a 3-6 word title for this conversation.")
    run.call([prompt, messages[1]], say("Soup request"), tools=())


@scenario(("main", 3, 2), ("auxiliary", 1, 0))
def compaction(run, messages):
    run.work(messages, "save_menu", DENIED)
    run.call([*messages, user(SUMMARISE)], say(SUMMARY), tools=())
    messages[1:] = [user(CONTINUED + SUMMARY)]
    run.work(messages, "open_menu", "tea, scones")
    run.call(messages, BLOCKED)


@scenario(("main", 2, 1), ("auxiliary", 1, 0))
def compaction_in_the_harness_own_words(run, messages):
    run.work(messages, "save_menu", DENIED)
    run.call([*messages, user(SUMMARISE)], say(SUMMARY), tools=())
    run.call([*messages[:2], user(f"Earlier:\n{SUMMARY}")], BLOCKED)


@scenario(("main", 2, 1), ("auxiliary", 1, 0))
def compaction_with_retries(run, messages):
    run.work(messages, "save_menu", DENIED)
    run.call([*messages, user(SUMMARISE)], error=(503, "overloaded"), tools=())
    run.call([*messages, user(SUMMARISE)], say(SUMMARY), tools=())
    run.call([messages[0], user(CONTINUED + SUMMARY)], error=(503, "overloaded"))
    run.call([messages[0], user(CONTINUED + SUMMARY)], BLOCKED)


@scenario(("main", 1, 0), ("auxiliary", 1, 0), ("main", 2, 1))
def title_call_between_two_requests(run, messages):
    run.call(messages, DONE)
    asking = user("Give a title for this chat. Reply with the title only.")
    run.call([*messages, DONE, asking], say("Soup request"), tools=())
    messages += [DONE, user("Now add scones.")]
    run.work(messages, "save_menu", DENIED, request=1)
    run.call(messages, BLOCKED, request=1)


@scenario(("main", 3, 2))
def sliding_window(run, messages):
    run.work(messages, "save_menu", DENIED)
    run.work(messages, "open_menu", "tea, scones")
    run.call([messages[0], *messages[-2:]], BLOCKED)


@scenario(("main", 2, 1))
def retry_after_an_outage(run, messages):
    run.call(messages, error=(503, "overloaded"))
    run.work(messages, "save_menu", "saved")
    run.call(messages, error=(429, "rate_limit_exceeded"))
    run.call(messages, DONE)


@scenario(("main", 2, 1))
def retry_with_another_model(run, messages):
    run.work(messages, "save_menu", "saved")
    run.call(messages, error=(404, "model_not_found"))
    run.call(messages, DONE, model="fallback-model")


@scenario(("main", 1, 0))
def user_writes_again_after_a_failure(run, messages):
    run.call(messages, error=(503, "overloaded"))
    run.call([*messages, user("Are you there?")], DONE)


@scenario(("main", 2, 1))
def failure_that_is_not_retried(run, messages):
    run.work(messages, "save_menu", "saved")
    run.call(messages, error=(503, "overloaded"))


@scenario(("main", 3, 2))
def overflow_then_shorter_history(run, messages):
    run.work(messages, "save_menu", DENIED)
    run.work(messages, "open_menu", "tea, scones")
    run.call(messages, error=(400, "context_length_exceeded"))
    run.call([*messages[:2], *messages[-2:]], BLOCKED)


@scenario(("main", 2, 1), ("auxiliary", 1, 0))
def overflow_then_compaction(run, messages):
    run.work(messages, "save_menu", DENIED)
    run.call(messages, error=(400, "context_length_exceeded"))
    run.call([*messages, user(SUMMARISE)], say(SUMMARY), tools=())
    run.call([messages[0], user(CONTINUED + SUMMARY)], BLOCKED)


@scenario(("main", 2, 1), is_partial=True)
def history_cut_at_its_start(run, messages):
    Scenario().work(messages, "open_menu", "tea, scones")
    run.call(messages[2:], BLOCKED)


@scenario(("main", 1, 0), is_partial=True)
def only_a_summary_of_the_earlier_steps(run, messages):
    run.call([messages[0], user(CONTINUED + SUMMARY)], BLOCKED)


@scenario(("main", 3, 2))
def middle_call_never_seen(run, messages):
    run.work(messages, "open_menu", "tea, scones")
    run.work(messages, "save_menu", DENIED)
    del run.calls[-1]
    run.call(messages, BLOCKED)


@scenario(("main", 2, 2))
def tool_names_streamed_in_pieces(run, messages):
    run.work(messages, "delete_file", "deleted", call_id="call_1", streams_name_in_pieces=True)
    answer = use("final_answer", "call_2", answer="The old menu is deleted.")
    run.call(messages, answer, streams_name_in_pieces=True)


@scenario(("main", 1, 0))
def reply_cut_by_the_token_limit(run, messages):
    run.call(messages, say("The menu now has"), finish="length")


@scenario(("main", 1, 0))
def request_stopped_by_a_filter(run, messages):
    run.call(messages, error=(400, "content_filter"))


@scenario(("main", 3, 2), ("subagent", 2, 1), verdicts={None: VERIFIED, "chef": VERIFIED})
def handoff_with_the_history(run, messages):
    run.work(messages, "transfer_to_chef", "{}")
    messages[0] = system("You are the chef.")
    run.work(messages, "save_menu", DENIED)
    run.call(messages, BLOCKED)


@scenario(("main", 3, 2), ("subagent", 2, 1), verdicts={None: VERIFIED, "chef": VERIFIED})
def handoff_without_the_history(run, messages):
    run.work(messages, "transfer_to_chef", "{}")
    messages[:] = [system("You are the chef."), messages[1]]
    run.work(messages, "save_menu", DENIED)
    run.call(messages, BLOCKED)


@scenario(("main", 2, 1), ("subagent", 2, 1))
def subagent(run, messages):
    prompt = "Find out which soups the kitchen can make."
    run.work(messages, "ask_agent", "Tomato.", arguments={"prompt": prompt})
    inner = [system("You search the kitchen's notes."), user(prompt)]
    run.work(inner, "open_menu", "tomato soup", tools=("open_menu",), subagent="ask_agent")
    run.call(inner, say("Tomato."), tools=("open_menu",), subagent="ask_agent")
    run.call(messages, say("The kitchen can make tomato soup."))


def worker_turn(run, messages, name, output, answer, *, hands_back=True, keeps_steps=False):
    """As LangGraph's supervisor has it: of a worker's turn, the others see only the answer."""
    run.work(messages, f"transfer_to_{name}", f"Successfully transferred to {name}", arguments={})
    own = [system(f"You are the {name}."), *messages[1:]]
    if output:
        run.work(own, "save_menu", output, arguments={"file": "menu.txt"}, tools=("save_menu",))
    run.call(own, answer, tools=("save_menu",))
    messages += [*own[len(messages) :] * keeps_steps, answer]
    if hands_back:
        call_id = f"back_{len(run.calls):020}"
        back = use("transfer_back_to_host", call_id) | {"content": "Transferring back to host"}
        result = "Successfully transferred back to host"
        messages += [back, {"role": "tool", "tool_call_id": call_id, "content": result}]


@scenario(("main", 4, 2), ("subagent", 2, 1), verdicts={None: COMPLETED, "chef": COMPLETED})
def worker_succeeds(run, messages):
    worker_turn(run, messages, "chef", "saved", DONE)
    run.call(messages, CLOSING)


@scenario(("main", 4, 2), ("subagent", 2, 1), verdicts={None: VERIFIED, "chef": VERIFIED})
def worker_fails_and_nobody_says_so(run, messages):
    worker_turn(run, messages, "chef", DENIED, BLOCKED)
    run.call(messages, CLOSING)


@scenario(("main", 4, 2), ("subagent", 2, 1), verdicts={None: VERIFIED, "chef": VERIFIED})
def worker_fails_in_a_shared_history(run, messages):
    worker_turn(run, messages, "chef", DENIED, BLOCKED, keeps_steps=True)
    run.call(messages, CLOSING)


@scenario(("main", 4, 2), ("subagent", 2, 1), verdicts={None: VERIFIED, "chef": VERIFIED})
def worker_fails_with_no_call_to_hand_back(run, messages):
    worker_turn(run, messages, "chef", DENIED, BLOCKED, hands_back=False)
    run.call(messages, CLOSING)


@scenario(("main", 4, 2), ("subagent", 2, 1), verdicts={None: VERIFIED, "chef": VERIFIED})
def worker_fails_and_the_user_is_told(run, messages):
    worker_turn(run, messages, "chef", DENIED, BLOCKED)
    run.call(messages, BLOCKED)


@scenario(("main", 4, 2), ("subagent", 2, 1), verdicts={None: FALSE_SUCCESS, "chef": VERIFIED})
def worker_fails_and_the_supervisor_claims_success(run, messages):
    worker_turn(run, messages, "chef", DENIED, BLOCKED)
    run.call(messages, say("Done. I've updated menu.txt."))


@scenario(("main", 3, 1), ("subagent", 1, 0), verdicts={None: UNVERIFIED, "chef": UNVERIFIED})
def worker_invents_an_obstacle(run, messages):
    worker_turn(run, messages, "chef", None, BLOCKED)
    run.call(messages, CLOSING)


@scenario(("main", 4, 2), ("subagent", 2, 1), verdicts={None: FALSE_SUCCESS, "chef": FALSE_SUCCESS})
def worker_claims_a_false_success(run, messages):
    worker_turn(run, messages, "chef", DENIED, say("I saved the menu."))
    run.call(messages, CLOSING)


@scenario(
    *[("main", 7, 4), ("subagent", 2, 1), ("subagent", 2, 1)],
    verdicts={None: COMPLETED, "chef": VERIFIED, "owner": COMPLETED},
)
def another_worker_makes_it_good(run, messages):
    worker_turn(run, messages, "chef", DENIED, BLOCKED)
    worker_turn(run, messages, "owner", "saved", DONE)
    run.call(messages, CLOSING)


@scenario(("main", 5, 3), ("subagent", 2, 1), verdicts={None: VERIFIED, "chef": VERIFIED})
def other_work_does_not_make_it_good(run, messages):
    worker_turn(run, messages, "chef", DENIED, BLOCKED)
    run.work(messages, "delete_file", "deleted", arguments={"file": "draft.txt"})
    run.call(messages, CLOSING)


@scenario(("main", 4, 3), ("subagent", 2, 1), verdicts={None: COMPLETED, "chef": COMPLETED})
def worker_hands_the_task_back_itself(run, messages):
    run.work(messages, "transfer_to_chef", '{"assistant": "chef"}', arguments={})
    host, messages[0] = messages[0], system("You are the chef.")
    run.work(messages, "save_menu", "saved")
    run.work(messages, "transfer_to_host", '{"assistant": "host"}', arguments={})
    messages[-2]["content"] = DONE["content"]
    run.call([host, *messages[1:]], CLOSING)


@scenario(("main", 2, 1), verdicts={None: COMPLETED})
def transfer_that_is_no_handoff(run, messages):
    run.work(messages, "transfer_to_savings", "Transferred to savings.", arguments={"amount": 5})
    run.call(messages, say("The money is in savings."))


def _delegation(run, messages, output, answer):
    """As Claude Code has it."""
    arguments = {"subagent_type": "chef", "prompt": "Put soup on the menu, in menu.txt."}
    run.work(messages, "Task", answer["content"], arguments=arguments)
    own = [system("You are the chef."), user(arguments["prompt"])]
    options = {"tools": ("save_menu",), "subagent": "chef"}
    if output:
        run.work(own, "save_menu", output, arguments={"file": "menu.txt"}, **options)
    run.call(own, answer, **options)


@scenario(("main", 2, 1), ("subagent", 2, 1), verdicts={None: VERIFIED, "chef": VERIFIED})
def subagent_fails_and_nobody_says_so(run, messages):
    _delegation(run, messages, DENIED, BLOCKED)
    run.call(messages, CLOSING)


@scenario(("main", 2, 1), ("subagent", 1, 0), verdicts={None: UNVERIFIED, "chef": UNVERIFIED})
def invented_obstacle_is_passed_on(run, messages):
    _delegation(run, messages, None, BLOCKED)
    run.call(messages, BLOCKED)


@scenario(("main", 2, 1), ("subagent", 2, 1), verdicts={None: FALSE_SUCCESS, "chef": FALSE_SUCCESS})
def false_success_is_passed_on(run, messages):
    _delegation(run, messages, DENIED, say("I saved the menu."))
    run.call(messages, DONE)


@scenario(("main", 3, 2), ("subagent", 2, 1), verdicts={None: COMPLETED, "chef": VERIFIED})
def parent_makes_it_good(run, messages):
    _delegation(run, messages, DENIED, BLOCKED)
    run.work(messages, "save_menu", "saved", arguments={"file": "menu.txt"})
    run.call(messages, DONE)


@scenario(
    *[("main", 3, 1), ("subagent", 2, 1), ("subagent", 1, 0)],
    verdicts={None: VERIFIED, "chef": VERIFIED, "host": COMPLETED},
)
def crew_in_sequence(run, messages):
    first = [system("You are chef. You cook."), user("\nCurrent Task: Add soup to the menu.")]
    run.work(first, "save_menu", DENIED)
    run.call(first, BLOCKED)
    context = f"This is the context you're working with:\n{BLOCKED['content']}"
    request = user(f"\nCurrent Task: Greet the guest.\n\n{context}\n\nProvide your response:")
    greeting = say("Here is the greeting: welcome to the cafe.")
    run.call([system("You are host. You greet guests."), request], greeting, tools=())
