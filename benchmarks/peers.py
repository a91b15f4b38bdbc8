"""Other forecasters. Each takes a station's series, the keys to forecast, the origin and the horizon."""

from functools import cache

import numpy as np

from forecasting.forecasts import LEVELS

CONTEXT = 2048


def chronos2(station, keys, origin, horizon):
    """Amazon's pretrained Chronos-2, given all of a station's series at once."""
    known = [part for series in station if len((part := series.between(origin - CONTEXT + 1, origin)).steps)]
    table = np.array([series.dense(min(each.steps[0] for each in known), origin) for series in known])
    centres = np.nanmean(table, axis=1, keepdims=True)  # it works in single precision
    context = [(table - centres).astype(np.float32)]
    quantiles, _ = load_chronos2().predict_quantiles(context, prediction_length=horizon, quantile_levels=list(LEVELS))
    forecasts = quantiles[0].numpy() + centres[:, :, None]
    return {series.key: forecast for series, forecast in zip(known, forecasts, strict=True) if series.key in keys}


@cache
def load_chronos2():
    import torch
    from chronos import BaseChronosPipeline

    torch.set_num_threads(1)
    return BaseChronosPipeline.from_pretrained("amazon/chronos-2", device_map="cpu")


def textbook(station, keys, origin, horizon):
    """EMD-LSSVM as it is usually scripted: PyEMD on 512 steps, then a grid-searched kernel model for each part."""
    from PyEMD import EMD

    forecasts = {}
    for series in (series.between(origin - 511, origin) for series in station if series.key in keys):
        values = np.interp(np.arange(series.steps[0], origin + 1), series.steps, series.values)
        centre, spread = values.mean(), values.std() or 1
        median = centre + spread * sum(_continue(part, horizon) for part in EMD()((values - centre) / spread))
        forecasts[series.key] = np.tile((median + np.zeros(horizon))[:, None], len(LEVELS))
    return forecasts


def _continue(part, horizon, lags=6):
    from sklearn.kernel_ridge import KernelRidge
    from sklearn.model_selection import GridSearchCV, TimeSeriesSplit

    centre, spread = part.mean(), part.std() or 1
    path = (part - centre) / spread
    rows = np.lib.stride_tricks.sliding_window_view(path, lags + 1)
    grid = dict.fromkeys(("alpha", "gamma"), (0.01, 0.1, 1))
    model = GridSearchCV(KernelRidge(kernel="rbf"), grid, cv=TimeSeriesSplit(3)).fit(rows[:, :-1], rows[:, -1])
    for _ in range(horizon):
        path = np.append(path, model.predict(path[None, -lags:]))
    return centre + spread * path[-horizon:]


PEERS = {"chronos-2": chronos2, "textbook": textbook}
