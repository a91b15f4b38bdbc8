"""Real exports, against the counts and values that come with them."""

import json

import numpy as np
import pandas as pd
import pytest

from daemon.ingest.options import ReadOptions
from daemon.ingest.reader import NoReadings, read_all

FILES = """campbell-toa5.dat cn-haimenwan-report.xlsx cn-national-huanglong.csv cn-qiantang-gbk.csv cn-samples-bom.csv
hobo-do.csv insitu-aquatroll.csv sensorthings-datastreams.json solinst-decimal-comma.csv usgs-iv.rdb
usgs-ogc-continuous.geojson usgs-waterml-ice.json wqx3-results.csv ysi-exo-kor-utf16.csv""".split()  # noqa: SIM905


@pytest.mark.parametrize("name", FILES)
def test_a_real_export_gives_its_counts_and_values(reference, name):
    everything = json.loads((reference / "files/expected.json").read_text(encoding="utf-8"))
    counted = {parameter for expected in everything.values() for parameter in expected["counts"]}
    counted |= {"bod5"}
    expected = everything[name]

    batch = read_all(reference / "files" / name, name, ReadOptions(**expected["options"]))

    usable = batch.readings.query("flag == '' and parameter in @counted")
    assert usable["parameter"].astype(str).value_counts().to_dict() == expected["counts"]
    assert batch.report.rejections == ()
    by_key = usable.set_index(["station", "parameter", "time"])
    for check in expected["checks"]:
        reading = by_key.loc[check["station"], check["parameter"], pd.Timestamp(check["time"])]
        assert np.isclose(reading["value"], check["value"], rtol=1e-3, atol=0)
        assert reading["censored"] == ("<" if check.get("censored") else "")


def test_a_real_page_with_no_water_readings_names_what_it_ignored(reference):
    with pytest.raises(NoReadings, match='ignored "ship speed"'):
        read_all(reference / "files/sensorthings-nextlink.json", "page.json", ReadOptions(station="belgica"))
