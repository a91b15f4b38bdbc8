"""The ensemble's members. A new one is a file here, a line in this table and its name in settings.MODELS."""

from forecasting.models import climatology, emd_lssvm, mksvr, persistence, pooled_lssvm, pooled_network
from forecasting.models.problem import Model

MEMBERS = {
    "emd_lssvm": Model(emd_lssvm.forecast, 0.11, describe=emd_lssvm.describe),
    "mksvr": Model(mksvr.forecast, 0.04, mksvr.tune, mksvr.describe),
    "pooled_lssvm": Model(pooled_lssvm.forecast, 0.08, pooled_lssvm.tune, pooled=True),
    "pooled_network": Model(pooled_network.forecast, 0.76, pooled_network.tune, pooled=True),
    # A reference only. On a slow series it is so far off that even a small share costs more than it ever gains.
    "climatology": Model(climatology.forecast, 0.0),
    "persistence": Model(persistence.forecast, 0.01),
}
