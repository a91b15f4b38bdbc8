"""Every model, with its share of the ensemble. A new one is a file, a line here and its name in settings.MODELS."""

from forecasting.models import climatology, emd_lssvm, mksvr, persistence, pooled_lssvm, pooled_network
from forecasting.models.problem import Model
from forecasting.papers import own_forms

MEMBERS = {
    "emd_lssvm": Model(emd_lssvm.forecast, 0.11, describe=emd_lssvm.describe),
    "mksvr": Model(mksvr.forecast, 0.04, mksvr.tune, mksvr.describe),
    "pooled_lssvm": Model(pooled_lssvm.forecast, 0.08, pooled_lssvm.tune, pooled=True),
    "pooled_network": Model(pooled_network.forecast, 0.76, pooled_network.tune, pooled=True),
    # A reference only. On a slow series it is so far off that even a small share costs more than it ever gains.
    "climatology": Model(climatology.forecast, 0.0),
    "persistence": Model(persistence.forecast, 0.01),
    # As the papers published them, for comparison. They run only when named.
    "paper_emd_lssvm": Model(own_forms.emd_lssvm, 0.0),
    "paper_svr": Model(own_forms.svr, 0.0),
    "paper_network": Model(own_forms.network, 0.0),
}
