"""Branches and loops. They work on the scope itself, since their blocks read and assign outer variables."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from upcreek.errors import ModelError
from upcreek.formats.paddle.program import Block
from upcreek.frontends.common.regions import counted_loop, fork, repeat, switch
from upcreek.frontends.common.values import Sequences, Tensor
from upcreek.frontends.paddle import flow
from upcreek.frontends.paddle.lowering import Lowering
from upcreek.frontends.paddle.registry import operator
from upcreek.ir import same_shape
from upcreek.ir.sizes import minimum, terms_of
from upcreek.ops import Cast, Check, Elementwise, Reshape
from upcreek.ops.regions import State, branch

_BOOKKEEPING = "skip_eager_deletion_vars"
_FLAG_SLOTS = {"conditional_block": "Cond", "conditional_block_infer": "Cond", "select_input": "Mask", "if": "0"}
_GLUE = ("logical_not", "cast", "assign")


@operator("while", inputs=["Condition"], outputs=[], ignores=f"X {_BOOKKEEPING}")
def while_(g: Lowering, condition: Tensor, *, sub_block: Block) -> None:
    """Run a block for as long as the variable `Condition`, which the block assigns, is true."""
    (name,) = g.operation.inputs["Condition"]

    def trip(carried: Sequence[str]) -> Tensor:
        g.run(sub_block, needed=[*carried, name])
        return _tensor(g, name)

    _loop(g, condition, sub_block, trip, flow.assigned(sub_block.operations), flow.follow(sub_block.operations)[1])


@operator(inputs=["", ""], outputs=[], pir="while(condition, *starts)")
def while_values(g: Lowering, condition: Tensor, starts: list[Any] | None, *, body: Block) -> None:
    """Run a block for as long as a condition holds. The block yields the next condition and the next values."""
    outputs = g.operation.output_names
    _bind(g, body.arguments, starts or [])
    if len(outputs) != len(body.arguments) or len(body.results) != 1 + len(outputs):
        raise ModelError(f"it carries {len(body.arguments)} values, and its results or its block's do not match")

    def trip(carried: Sequence[str]) -> Tensor:
        g.run(body, needed=[*carried, *body.results])
        again = _tensor(g, body.results[0])
        _bind(g, body.arguments, [g.read(name) for name in body.results[1:]])
        return again

    used = g.read_later(outputs)
    wanted = {argument: output for argument, output in zip(body.arguments, outputs) if output in used}
    names = list(dict.fromkeys([*body.arguments, *flow.assigned(body.operations)]))
    _loop(g, condition, body, trip, names, set(body.arguments), list(wanted))
    g.scope.update((output, g.scope[argument]) for argument, output in wanted.items())


def _loop(
    g: Lowering,
    condition: Tensor,
    body: Block,
    trip: Callable[[Sequence[str]], Tensor],
    assigned: Sequence[str],
    replaced: set[str],
    results: Sequence[str] = (),
) -> None:
    """Carry those of the assigned variables that a later trip, or anything after the loop, may read."""
    if condition.constant is not None and not condition.constant.any():
        return
    read = flow.read_by(body)
    later = {*g.read_later(assigned), *results}
    carried = [n for n in assigned if n in later or (n in read and (n in g.scope or n in g.program.weights))]
    repeat(g, condition, carried, partial(trip, carried), (replaced - read).intersection(carried))


@operator("conditional_block", "conditional_block_infer", inputs=["Cond"], outputs=[], ignores=f"Input {_BOOKKEEPING}")
def conditional_block(
    g: Lowering, conditions: list[Tensor], *, sub_block: Block, is_scalar_condition: bool = False
) -> None:
    """Run a block if `Cond` is true or, without `is_scalar_condition`, if none of its tensors is empty.

    Reading a variable that only the block assigns is an error in runs that skip it.
    """
    condition = conditions[0]
    if not is_scalar_condition:
        count = condition.size
        for other in conditions[1:]:
            count = minimum(count, other.size)
        condition = g.sizes(count) > 0
    _branch(g, condition, partial(g.run, sub_block), lambda needed: None)


@operator(outputs=[], pir="if", ignores="fake_false_branch")
def if_(g: Lowering, condition: Tensor, *, true_block: Block, false_block: Block) -> None:
    """Run one of two blocks, and give what it yields."""
    outputs = g.operation.output_names

    def take(block: Block, needed: Sequence[str]) -> None:
        g.run(block, needed=[*needed, *block.results])
        _bind(g, outputs, [g.read(name) for name in block.results])

    _branch(g, condition, partial(take, true_block), partial(take, false_block))


def _branch(g: Lowering, condition: Tensor, *ways: Callable[[Sequence[str]], None]) -> None:
    """Lower the operation at hand, and those after it that depend on its condition, as one branch.

    ProgramDesc spells an if-else as two blocks on opposite conditions and a `select_input` for each result. With
    the condition taken as true and then as false, all of that folds to one block or the other.
    """
    flags, count = _dependants(g, condition)
    own = flow.assigned([g.operation])
    needed = g.read_later(own)
    rest = Block([g.following.popleft() for _ in range(count)])
    names = g.read_later(list(dict.fromkeys(own + flow.assigned(rest.operations))))

    def take(truth: bool) -> None:
        for name, agrees in flags.items():
            flag = _tensor(g, name)
            g.scope[name] = Sequences(g.full((1,) * flag.rank, truth == agrees, flag.dtype))
        ways[0 if truth else 1](needed)
        g.run(rest, needed=names)

    if condition.constant is not None and condition.constant.size == 1:
        take(bool(condition.constant.item()))
    else:
        fork(g, condition, names, partial(take, True), partial(take, False))


def _dependants(g: Lowering, condition: Tensor) -> tuple[dict[str, bool], int]:
    """The variables that hold the condition (True) or its opposite, and how many following operations use them."""
    source, sense = _source(condition)
    flags: dict[str, bool] = {}
    derived: set[str] = set()
    count = 0

    def depends(name: str) -> bool:
        if isinstance(content := g.scope.get(name), Sequences):
            other, other_sense = _source(content.data)
            if other == source:
                flags[name] = other_sense == sense
        return name in flags or name in derived

    for position, operation in enumerate(g.following, 1):
        inputs = operation.inputs
        if operation.type in _FLAG_SLOTS:
            if not any(map(depends, inputs.get(_FLAG_SLOTS[operation.type], inputs.get("0", ())))):
                break
            count = position
        elif operation.blocks or (inputs and operation.type not in _GLUE):
            break
        elif any(map(depends, operation.input_names)):
            derived.update(operation.output_names)
    return flags, count


def _source(flag: Tensor) -> tuple[Any, bool]:
    """What a flag was made from, by casts, reshapes and negations, and whether it has the same truth."""
    if flag.known is not None and flag.constant is None and flag.known.size == 1 and flag.dtype == bool:
        return terms_of(flag.known.item()), True
    node = flag.producer
    if node and isinstance(node.op, Cast | Reshape | Elementwise):
        negates = node.op == Elementwise("not")
        if (negates or not isinstance(node.op, Elementwise)) and node.inputs[0].dtype == bool:
            source, sense = _source(node.inputs[0])
            return source, sense != negates
    return flag, True


@operator("select_input", inputs=["Mask"], outputs=[], pir="select_input(mask, *X)", ignores="X")
def select_input(g: Lowering, mask: Tensor) -> None:
    """The input whose number is `Mask`. The others need not have been computed."""
    inputs = g.operation.inputs
    choices = inputs.get("X") or [name for slot, names in inputs.items() if slot.isdigit() for name in names][1:]
    _switch(g, mask, [(name, g.operation.output_names) for name in choices])


@operator("select_output", inputs=["Mask"], outputs=[], ignores="X")
def select_output(g: Lowering, mask: Tensor) -> None:
    """Copy the input to the output whose number is `Mask`. The others keep what they held."""
    sources, targets = g.operation.inputs.get("X", ()), g.operation.output_names
    _switch(g, mask, [(source, [target]) for source in sources for target in targets])


def _switch(g: Lowering, mask: Tensor, copies: Sequence[tuple[str, Sequence[str]]]) -> None:
    """Make the copy, from one variable to others, whose number is `mask`."""
    names = g.read_later(g.operation.output_names)
    number = g.cast(mask, "int32")
    number = g.ensure(number, (number >= 0) & (number < len(copies)), f"the mask is outside [0, {len(copies)})")

    def copy(index: int) -> None:
        source, targets = copies[index]
        g.scope.update(dict.fromkeys(targets, g.read(source)))

    if number.constant is not None and number.constant.size == 1:
        copy(number.constant.item())
    elif copies:
        switch(g, number, names, {index: partial(copy, index) for index in range(len(copies))})


@operator(
    "recurrent",
    inputs=["inputs", "initial_states"],
    outputs=["outputs"],
    ignores=f"parameters has_states is_train {_BOOKKEEPING}",
)
def recurrent(
    g: Lowering,
    sequences: list[Tensor],
    initial: list[Tensor] | None,
    *,
    sub_block: Block,
    ex_states: list[str] | None,
    states: list[str] | None,
    reverse: bool = False,
) -> list[Tensor]:
    """StaticRNN: run a block on each entry along axis 0 of the inputs, last to first if `reverse`.

    The block reads `ex_states`, which are first the initial states and then what it last assigned to `states`.
    Its outputs are stacked in the order of the inputs.
    """
    before, after = ex_states or [], states or []
    inputs, outputs = g.operation.inputs["inputs"], g.operation.outputs.get("outputs", ())
    if not len(before) == len(after) == len(initial or []):
        raise ModelError("its initial_states, ex_states and states differ in number")
    g.require(all(x.rank for x in sequences), "its inputs need an axis of steps")
    steps = sequences[0].shape[0]
    for x in sequences:
        g.require(x.shape[0] == steps, "its inputs have {} and {} steps", steps, x.shape[0])

    def step(state: State) -> tuple[Tensor, State]:
        (count,) = g.sizes_of(state["count"])
        time = steps - 1 - count if reverse else count
        with g.own_scope():
            _bind(g, inputs, [Sequences(g.squeeze(g.part(x, 0, time, 1), 0)) for x in sequences])
            _bind(g, before, [Sequences(state["state", name]) for name in before])
            g.run(sub_block, needed=[*outputs, *after])
            following: dict[Any, Tensor] = {("state", old): _tensor(g, new) for old, new in zip(before, after)}
            for name in outputs:
                entry = g.unsqueeze(_tensor(g, name), 0)
                following["output", name] = g.update(buffer(state, name, entry), entry, 0, time)
        return g.sizes(count + 1) < steps, {**following, "count": g.sizes(count + 1)}

    def buffer(state: State, name: str, entry: Tensor) -> Tensor:
        shape, kept = (steps, *entry.shape[1:]), state.get(("output", name))
        if kept is None or same_shape(kept.shape, shape):
            return kept or g.full(shape, 0, entry.dtype)
        # Only the first step can tell how large the entries are.
        is_first = g.equal(state["count"], 0)
        return branch(g, is_first, lambda: {0: g.full(shape, 0, entry.dtype)}, lambda: {0: kept})[0]

    g.require(steps > 0, "its inputs have no steps")
    start: dict[Any, Tensor] = {("state", name): value for name, value in zip(before, initial or [])}
    last = counted_loop(g, g.constant(True), {"count": g.sizes(0), **start}, step)
    return [last["output", name] for name in outputs]


@operator("rnn_memory_helper", ignores="dtype")
def rnn_memory_helper(g: Lowering, x: Sequences) -> Sequences:
    """A copy, with which StaticRNN gives a state or an output a name of its own."""
    return x


@operator("assert", inputs=["Cond"], outputs=[], pir="assert(condition, Data)", ignores="Data summarize")
def assert_(g: Lowering, condition: Tensor) -> None:
    """Stop the run unless the condition holds."""
    (holds,) = g.sizes_of(g.reduce("min", g.cast(condition, bool)))
    g.emit_all(Check(holds >= 1, "an assertion of the model does not hold for these inputs", assumed=True))


@operator(
    "print",
    inputs=["In"],
    pir="print",
    ignores="first_n message summarize print_phase is_forward print_tensor_name print_tensor_type print_tensor_shape "
    "print_tensor_layout print_tensor_lod",
)
def print_(g: Lowering, x: Any) -> Any:
    """Pass the input on. Nothing is printed."""
    return x


@operator("subgraph", inputs=[], outputs=[], ignores="Inputs input_data_names output_data_names")
def subgraph(g: Lowering, *, sub_block: Block) -> None:
    """Run a block that Paddle Lite set aside for an accelerator."""
    g.run(sub_block, needed=g.read_later(flow.assigned(sub_block.operations)))


def _tensor(g: Lowering, name: str) -> Tensor:
    content = g.read(name)
    if not isinstance(content, Sequences):
        raise ModelError(f"the variable {name!r} must be a tensor")
    return content.data


def _bind(g: Lowering, names: Sequence[str], contents: Sequence[Any]) -> None:
    if len(names) != len(contents):
        raise ModelError(f"it has {len(contents)} values for {len(names)} variables")
    g.scope.update(zip(names, contents))
