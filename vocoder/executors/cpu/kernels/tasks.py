"""The loop that each thread runs: take the next task, and compute its group's members in turn."""

from vocoder.executors.cpu.kernels import attention, layers
from vocoder.executors.cpu.kernels.language import (
    advance_from,
    increment,
    kernel,
    pause,
    read_counter,
    record_at,
)
from vocoder.executors.cpu.records import (
    ALIAS_FREE_SNAKE,
    ARITHMETIC,
    ATTEND,
    CONVOLVE,
    DEPTHWISE,
    FINISHED,
    IN_ARENA,
    IN_STATE,
    IN_THREAD,
    LINE,
    MOMENTS,
    RUNNING,
    WAITING,
    Call,
    Layer,
    Member,
    Place,
    Task,
)

PATIENCE = 20_000  # pauses, under a millisecond. A thread that waits longer naps, and frees its core
TURN = 32  # tasks between returns to Python, which can then notice Ctrl-C
call_at, layer_at, member_at = record_at(Call), record_at(Layer), record_at(Member)
place_at, task_at = record_at(Place), record_at(Task)


@kernel
def locate(task: Task, places: int, index: int, own: int) -> int:
    place = place_at(places, index)
    if place.memory == IN_THREAD:
        return own + place.offset - task.first * place.pitch
    if place.memory == IN_STATE:
        return task.state + place.offset - task.first * place.pitch
    return task.arena + place.offset * task.capacity if place.memory == IN_ARENA else place.offset


@kernel
def run_task(task: Task, own: int) -> None:
    """`own` is the thread's memory, which begins with room for a Call."""
    call = call_at(own, 0)
    call.scratch = own + task.scratch
    for index in range(task.count):
        member = member_at(task.members, index)
        layer, places = layer_at(member.layer, 0), member.places
        call.out, call.x = locate(task, places, 0, own), locate(task, places, 1, own)
        call.y, call.z = locate(task, places, 2, own), locate(task, places, 3, own)
        call.x_rows = task.frames * member.x_rate + member.x_extra
        call.first, call.stop = max(task.first - member.before, 0), min(task.stop + member.after, task.rows)
        call.first_column = task.first_column
        call.stop_column = task.stop_column if task.count == 1 else layer.up * layer.pitch
        if layer.kernel == CONVOLVE:
            layers.convolve(layer, call)
        elif layer.kernel == DEPTHWISE:
            layers.depthwise(layer, call)
        elif layer.kernel == ALIAS_FREE_SNAKE:
            layers.alias_free_snake(layer, call)
        elif layer.kernel == ARITHMETIC:
            layers.arithmetic(layer, call)
        elif layer.kernel == MOMENTS:
            layers.moments(layer, call)
        elif layer.kernel == ATTEND:
            attention.attend(layer, call)
        else:
            layers.activate(layer, call)


@kernel
def run_tasks(tasks: int, count: int, counters: int, own: int, previous: int) -> int:
    """Returns a status, or the index of a task for NumPy. That is done once it comes back as `previous`.

    A task is taken only when it can start, so a thread that naps or starts late holds up no other.
    """
    taken, done = counters, counters + LINE
    if previous >= 0:
        increment(done)
    waited = ran = 0
    while waited < PATIENCE and ran < TURN:
        index = read_counter(taken)
        if index >= count:
            return FINISHED
        task = task_at(tasks, index)
        if read_counter(done) < task.waits_for:
            pause()
            waited += 1
        elif advance_from(taken, index):
            if not task.count:
                return int(index)
            run_task(task, own)
            increment(done)
            waited, ran = 0, ran + 1
    return WAITING if waited else RUNNING
