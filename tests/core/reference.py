"""The paper's equations in plain NumPy, one cell or region at a time."""

import numpy as np


def readout(
    query, keys, values, weight, radius, temperature, groups=None, rivalry=0, toll=None, hues=None
):
    """Equations 1 and 2 through the full matrix: (numerator, denominator)."""
    slots, height, width, _ = keys.shape
    y, x = np.indices((height, width)).reshape(2, -1)
    near = (abs(y[:, None] - y) <= radius) & (abs(x[:, None] - x) <= radius)
    weight = np.broadcast_to(weight, keys.shape[:3])
    top, bottom = 0, 0
    for s in range(slots):
        a = query.reshape(len(y), -1).astype(float) @ keys[s].reshape(len(y), -1).T
        a = np.exp(a / temperature) * near
        if toll is not None:
            a *= np.exp(-toll[s] * np.hypot(y[:, None] - y, x[:, None] - x))
        if hues is not None:
            gaps = hues[0].reshape(len(y), 1, -1) - hues[1][s].reshape(len(y), -1)
            a *= np.exp(-np.linalg.norm(gaps, axis=-1))
        a /= a.sum(0) ** rivalry
        if groups is not None:
            a *= groups[0].reshape(-1, 1) == groups[1][s].ravel()
        a = a * weight[s].ravel()
        top, bottom = top + a @ values[s].reshape(len(y), -1), bottom + a.sum(1, keepdims=True)
    return top.reshape(height, width, -1), bottom.reshape(height, width, 1)


def unit(x):
    return x / np.linalg.norm(x, axis=-1, keepdims=True)


def regions(features, size):
    """Equation 8, for a grid that `size` divides."""
    rows, columns = features.shape[0] // size, features.shape[1] // size
    pooled, xy = [], []
    for i, j in np.ndindex(rows, columns):
        pooled.append(features[i * size : (i + 1) * size, j * size : (j + 1) * size].mean((0, 1)))
        xy.append([(j + 0.5) / columns, (i + 0.5) / rows])
    return unit(np.array(pooled, float)), np.array(xy)


def similarities(feature, xy, centres, balance):
    """Equation 10."""
    norm = np.linalg.norm
    return np.array(
        [1 / (1 + balance * norm(feature - f) + (1 - balance) * norm(xy - p)) for f, p in centres]
    )


def cluster(features, xy, capacity, balance):
    """Step 1: the centres of equation 9, and each region's cluster."""
    seeds = np.linspace(0, len(xy) - 1, 8).round().astype(int).tolist()
    members = [[k] for k in seeds]

    def centres():
        return [(features[m].mean(0), xy[m].mean(0)) for m in members]

    for k in (k for k in range(len(xy)) if k not in seeds):
        s = similarities(features[k], xy[k], centres(), balance)
        if s.max() > s.mean() + 2 * s.std() or len(members) == capacity:
            members[s.argmax()].append(k)
        else:
            members.append([k])
    ids = np.empty(len(xy), int)
    for i, m in enumerate(members):
        ids[m] = i
    return centres(), ids


def assign(features, xy, centres, balance):
    """Step 2: each region's cluster or -1, and that cluster's mean similarity."""
    s = np.array([similarities(f, p, centres, balance) for f, p in zip(features, xy, strict=True)])
    ids = np.where(s.max(1) > s.mean(1) + 2 * s.std(1), s.argmax(1), -1)
    return ids, np.array([0 if i < 0 else s[ids == i, i].mean() for i in ids])


def reconstruct(config, query, colour, short, long):
    """Section 3.2 as a whole. `short` and `long` are (keys, values, weight)."""
    size = config.region_size
    grid = (query.shape[0] // size, query.shape[1] // size)

    def cells(per_region):
        return per_region.reshape(grid).repeat(size, 0).repeat(size, 1)

    def read(query, keys, values, weight, groups=None):
        window = config.radius, config.temperature
        hues = [config.chroma_toll * x for x in (colour, values[..., : colour.shape[-1]])]
        return readout(query, keys, values, weight, *window, groups, config.rivalry, None, hues)

    def joined(keys):
        pairs = [assign(*regions(k, size), centres, config.balance) for k in keys]
        return [np.stack([cells(pair[i]) for pair in pairs]) for i in range(2)]

    near, far = read(query, *short), read(query, *long)
    plain = (near[0] + far[0]) / (near[1] + far[1])
    centres, ids = cluster(*regions(query, size), config.clusters, config.balance)
    if config.forward_prediction:
        means = np.array([f for f, _ in centres])
        pushed = [m - config.zeta * np.delete(means, i, 0).mean(0) for i, m in enumerate(means)]
        labels = config.alpha * np.array([*pushed, 0 * means[0]])  # Row -1 is for the unassigned.
        keys = unit(short[0] + labels[joined(short[0])[0]])
        near = read(unit(query + labels[cells(ids)]), keys, *short[1:])
    if config.backward_prediction:
        key_ids, weight = joined(long[0])
        far = read(query, *long[:2], long[2] * weight, (cells(ids), key_ids))
    mass = near[1] + far[1]
    predicted = np.where(mass > 0, (near[0] + far[0]) / np.maximum(mass, 1e-300), plain)
    if not config.fusion:
        return predicted
    a, b = (1 - abs(x[..., : colour.shape[-1]] - colour).mean() for x in (plain, predicted))
    return (a * plain + b * predicted) / (a + b)
