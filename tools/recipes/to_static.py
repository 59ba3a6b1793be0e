"""Python's own loops, branches and lists, as `paddle.jit.to_static` writes them."""

from tools.recording import recipe


def rows(case):
    case.input("x", case.normal(4, 3), case.normal(2, 3), case.normal(5, 3))


@recipe("v2", "v3")
def list_in_a_loop(case, paddle):
    def collect(x):
        kept = paddle.tensor.create_array("float32")
        for i in range(paddle.shape(x)[0]):
            if i == 0 or x[i].sum() > 0:
                kept.append(x[i] * 2)
        return paddle.stack(kept), kept[-1], paddle.concat(kept[0:1])

    rows(case)
    return collect


@recipe("v2", "v3")
def list_pop(case, paddle):
    def collect(x):
        kept = paddle.tensor.create_array("float32")
        for i in range(paddle.shape(x)[0]):
            kept.append(x[i] * 2)
        first = kept.pop(0)
        return paddle.stack(kept), first * 3

    rows(case)
    return collect


@recipe("v2")
def plain_list(case, paddle):
    def collect(x):
        kept = [x.sum(0)]
        for row in x:
            kept.append(row * 0.5)
        return paddle.concat(kept), paddle.stack(kept, 1), paddle.assign(len(kept))

    rows(case)
    return collect


@recipe("v2", "v3")
def variable_of_the_body(case, paddle):
    def last_row(x):
        for i in range(paddle.shape(x)[0]):
            row = paddle.tanh(x[i])
        return row * 2

    rows(case)
    return last_row


@recipe("v2")
def variable_of_one_branch(case, paddle):
    def pick(x):
        y = x * 3
        if paddle.shape(x)[0] > 3:
            top = paddle.argmax(x, 1)
            count = top.sum()
        if paddle.shape(x)[0] > 4:
            y = y * count.astype("float32")
        return y

    rows(case)
    return pick


@recipe("v2", "v3")
def early_return(case, paddle):
    def pick(x):
        if paddle.shape(x)[0] > 4:
            return x[:2] * 2
        if x.sum() > 0:
            return paddle.tanh(x)
        return x * x

    rows(case)
    return pick


@recipe("v2")
def return_from_a_loop(case, paddle):
    def search(x):
        for i in range(paddle.shape(x)[0]):
            if i > 2:
                return x[i] * 2
        return x[0] * 3

    rows(case)
    return search


@recipe("v2", "v3")
def break_and_continue(case, paddle):
    def add_up(x):
        total = paddle.zeros([3])
        for i in range(paddle.shape(x)[0]):
            if i == 1:
                continue
            if i > 3:
                break
            total = total * 0.5 + x[i]
        return total * 2

    rows(case)
    return add_up


@recipe("v3")
def assignment_to_rows(case, paddle):
    def fill(x):
        buffer = paddle.zeros_like(x)
        for i in range(paddle.shape(x)[0] - 1, -1, -1):
            buffer[i] = x[: i + 1].sum(0)
            if i % 2 == 0:
                buffer[i, 1:] = 7.0
        return buffer * 2

    rows(case)
    return fill


@recipe("v2")
def sum_from_a_scalar(case, paddle):
    def add_up(x):
        total = 0.0
        for i in range(paddle.shape(x)[0]):
            total = total + x[i]
        return total * 2

    rows(case)
    return add_up


@recipe("v2", "v3")
def nested_branches(case, paddle):
    def pick(x):
        count, swapped = paddle.shape(x)[0], x * 2
        for index, row in enumerate(x):
            if row[0] > 0 and not row[1] > 0:
                x, swapped = swapped, x
            elif index < count - 2 or row[2] > 0:
                swapped = swapped + row if row.sum() > 0 else swapped - row
        return x * 1, swapped * 1

    rows(case)
    return pick


@recipe("v2", "v3")
def assertion(case, paddle):
    def checked(x):
        for i in range(paddle.shape(x)[0]):
            assert i < 5, "too many rows"
            x = paddle.static.Print(x * 2, first_n=0)
        return x * 3

    rows(case)
    return checked


@recipe("v2", "v3")
def shrinking_selection(case, paddle):
    def thin(x):
        left, trips = x.flatten(), paddle.zeros([1], "int64")
        while paddle.shape(left)[0] > 1:
            left = paddle.masked_select(left, left > left.mean())
            trips += 1
        return left * 2, trips * 2, paddle.nonzero(left > 100)

    rows(case)
    return thin


@recipe("v2", "v3")
def greedy_decoder(case, paddle):
    def decode(table):
        tokens, cache = paddle.zeros([2, 1], "int64"), paddle.stack([table[:1], table[1:2]])
        done = paddle.zeros([2], "bool")
        for _ in range(paddle.shape(table)[0]):
            query = paddle.gather(table, tokens[:, -1]).unsqueeze(1)
            cache = paddle.concat([cache, query], 1)
            context = paddle.nn.functional.softmax(paddle.matmul(query, cache, transpose_y=True)) @ cache
            best = paddle.matmul(context[:, 0] - 2 * query[:, 0], table, transpose_y=True).argmax(1)
            tokens = paddle.concat([tokens, best.unsqueeze(1)], 1)
            done = paddle.logical_or(done, best == 0)
            if done.all():
                break
        return tokens * 1, cache * 1

    rows(case)
    return decode


@recipe("v2", "v3")
def unique_in_a_branch(case, paddle):
    def distinct(x):
        labels = (x * 2).astype("int64")
        if paddle.shape(x)[0] > 3:
            labels = paddle.unique(labels[:, :1], axis=0).astype("int64")
        return paddle.unique(labels, return_index=True, return_inverse=True, return_counts=True)

    rows(case)
    return distinct


@recipe("v2", "v3")
def unique_rows_and_columns(case, paddle):
    def distinct(x):
        labels = (x * 1.5).astype("int64")
        return (
            *paddle.unique(labels, True, True, True, axis=0),
            *paddle.unique(labels, True, True, True, axis=1, dtype="int32"),
            *paddle.unique_consecutive(labels, True, True),
            *paddle.unique_consecutive(labels // 2, True, True, axis=0),
        )

    rows(case)
    return distinct


@recipe("v2")
def variables_that_start_as_python_values(case, paddle):
    def add_up(x):
        total, hidden = 0.0, None
        for i in range(paddle.shape(x)[0]):
            if i > 1:
                total = total + x[i]
            if i == 0:  # noqa: SIM108
                hidden = x[i] * 1
            else:
                hidden = paddle.tanh(hidden + x[i])
        return x + total, hidden * 1

    rows(case)
    return add_up


@recipe("v2", "v3")
def swapping_and_working_in_place(case, paddle):
    def fibonacci(x):
        a, b, mean = x.sum(0), x.max(0), x * 1
        for _ in range(paddle.shape(x)[0]):
            a, b = b, a + b
            mean.add_(x)
            mean.scale_(0.5)
        return a * 1, b * 1, mean * 1

    rows(case)
    return fibonacci


@recipe("v2", "v3")
def shrinking_image(case, paddle):
    def pyramid(x):
        functional, side = paddle.nn.functional, (x > -1).sum().astype("int32") + 1
        image = functional.interpolate(x.reshape([1, 1, -1, 3]), [side, side + 1], mode="bilinear")
        while paddle.shape(image)[2] > 2:
            image = functional.conv2d(image, paddle.ones([1, 1, 3, 3]), padding="SAME")
            image = functional.max_pool2d(image, 2, ceil_mode=True)
        return image * 1

    rows(case)
    return pyramid
