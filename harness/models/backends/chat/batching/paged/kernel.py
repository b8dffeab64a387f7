"""Causal attention over a paged cache, in Triton. Each sequence reads its own positions and no others.

Every length is read from the GPU's memory. So one compiled kernel serves all batches.
"""

import torch
import triton
import triton.language as tl

_BLOCK_BYTES = 16 << 10  # of keys, and again of values: small enough for the shared memory of any recent GPU
_FEWEST_ROWS = 16  # of a matrix product in Triton


@triton.jit  # type: ignore[untyped-decorator]
def _attend(  # type: ignore[no-untyped-def]
    queries,
    keys,
    values,
    outputs,
    tiles,
    places,
    token_stride,
    head_stride,
    scale,
    key_heads: tl.constexpr,
    group: tl.constexpr,
    size: tl.constexpr,
    window: tl.constexpr,
    cap: tl.constexpr,
    block_rows: tl.constexpr,
    block_keys: tl.constexpr,
    block_size: tl.constexpr,
):
    # A row of the block is one token in one of the `group` query heads that share this key head.
    tile, key_head, first_row = tiles + 4 * tl.program_id(0), tl.program_id(1), tl.program_id(2) * block_rows
    first_token, count, start, own_places = tl.load(tile), tl.load(tile + 1), tl.load(tile + 2), tl.load(tile + 3)
    if first_row >= count * group:
        return
    rows = first_row + tl.arange(0, block_rows)
    nth, head = tl.minimum(rows // group, count - 1), key_head * group + rows % group
    token, position, column = (first_token + nth).to(tl.int64), start + nth, tl.arange(0, block_size)
    in_head = column[None, :] < size
    query = tl.load(queries + (token * token_stride + head * head_stride)[:, None] + column[None, :], in_head, 0.0)

    end = start + tl.minimum((first_row + block_rows - 1) // group + 1, count)
    begin = tl.maximum(start + first_row // group - window + 1, 0) if window else 0
    highest = tl.full([block_rows], -1e30, tl.float32)
    total = tl.zeros([block_rows], tl.float32)
    attended = tl.zeros([block_rows, block_size], tl.float32)
    for first_key in range(begin, end, block_keys):
        seen = first_key + tl.arange(0, block_keys)
        place = tl.load(places + own_places + seen, seen < end, 0).to(tl.int64)
        at = ((place * key_heads + key_head) * size)[:, None] + column[None, :]
        present = (seen < end)[:, None] & in_head
        scores = tl.dot(query, tl.trans(tl.load(keys + at, present, 0.0)), input_precision="ieee") * scale
        if cap > 0:
            scores = cap * (2 * tl.sigmoid(scores * (2 / cap)) - 1)  # tanh, which Triton lacks
        distance = position[:, None] - seen[None, :]
        scores = tl.where((distance >= 0) & (distance < window) if window else distance >= 0, scores, float("-inf"))
        # The softmax is summed block by block, and what was summed is scaled down when a higher score comes.
        raised = tl.maximum(highest, tl.max(scores, 1))
        weights, fading = tl.exp(scores - raised[:, None]), tl.exp(highest - raised)
        value = tl.load(values + at, present, 0.0)
        attended = attended * fading[:, None] + tl.dot(weights.to(value.dtype), value, input_precision="ieee")
        highest, total = raised, total * fading + tl.sum(weights, 1)
    written = outputs + ((token * key_heads * group + head) * size)[:, None] + column[None, :]
    tl.store(written, attended / total[:, None], (rows < count * group)[:, None] & in_head)


def attend(
    query: torch.Tensor,
    cache: torch.Tensor,
    output: torch.Tensor,
    tiles: torch.Tensor,
    tile_length: int,
    places: torch.Tensor,
    scale: float,
    window: int | None,
    cap: float | None,
) -> None:
    """Fill the rows of `output` that the tiles cover.

    `query` and `output` have the shape (tokens, heads, head size), and `cache` (2, places, key heads, head size).
    A tile is up to `tile_length` consecutive tokens of one sequence. Its row of `tiles` has its first token, its number
    of tokens, the first token's position in the sequence, and the index at which that sequence begins in `places`.
    """
    key_heads, size = cache.shape[2:]
    group, block_size = query.shape[1] // key_heads, max(_FEWEST_ROWS, triton.next_power_of_2(size))
    block_keys = min(64, max(_FEWEST_ROWS, _BLOCK_BYTES // (block_size * cache.itemsize)))
    block_rows = min(block_keys, max(_FEWEST_ROWS, triton.next_power_of_2(tile_length * group)))
    query = query if query.stride(2) == 1 else query.contiguous()
    grid = (len(tiles), key_heads, triton.cdiv(tile_length * group, block_rows))
    shape = (key_heads, group, size, window or 0, cap or 0.0, block_rows, block_keys, block_size)
    with torch.cuda.device_of(query):  # Triton launches on the current device, wherever the tensors lie
        _attend[grid](
            query, cache[0], cache[1], output, tiles, places, *query.stride()[:2], scale, *shape, num_stages=3
        )
