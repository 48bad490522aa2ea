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
    is_subagent: bool = False


@dataclass
class Scenario:
    calls: list = field(default_factory=list)
    tasks: list = field(default_factory=list)
    """The kind, calls and tool calls of each task."""
    is_partial: bool = False

    def call(self, messages, reply=None, **options):
        self.calls.append(ModelCall(list(messages), reply, **options))

    def work(self, messages, tool, output, *, call_id=None, arguments=None, **options):
        """One tool call, which is then added to `messages` with its result."""
        call_id = call_id or f"call_{len(self.calls):010}{len(messages):010}"
        reply = use(tool, call_id, **(arguments or {"step": len(self.calls)}))
        self.call(messages, reply, **options)
        messages += [reply, {"role": "tool", "tool_call_id": call_id, "content": output}]


SCENARIOS = {}


def scenario(*tasks, is_partial=False):
    def register(write):
        SCENARIOS[write.__name__] = made = Scenario(tasks=list(tasks), is_partial=is_partial)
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


@scenario(("main", 3, 2))
def handoff_with_the_history(run, messages):
    run.work(messages, "transfer_to_chef", "{}")
    messages[0] = system("You are the chef.")
    run.work(messages, "save_menu", DENIED)
    run.call(messages, BLOCKED)


@scenario(("main", 3, 2))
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
    run.work(inner, "open_menu", "tomato soup", tools=("open_menu",), is_subagent=True)
    run.call(inner, say("Tomato."), tools=("open_menu",), is_subagent=True)
    run.call(messages, say("The kitchen can make tomato soup."))
