"""The ensemble's members. A new one is a file here, a line in this table and its name in settings.MODELS."""

from forecasting.models import climatology, emd_lssvm, mksvr, persistence, pooled_lssvm, pooled_network
from forecasting.models.problem import Model

MEMBERS = {
    "emd_lssvm": Model(emd_lssvm.forecast, 0.12, describe=emd_lssvm.describe),
    "mksvr": Model(mksvr.forecast, 0.05, mksvr.tune, mksvr.describe),
    "pooled_lssvm": Model(pooled_lssvm.forecast, 0.15, pooled_lssvm.tune),
    "pooled_network": Model(pooled_network.forecast, 0.63, pooled_network.tune),
    "climatology": Model(climatology.forecast, 0.02),
    "persistence": Model(persistence.forecast, 0.03),
}
