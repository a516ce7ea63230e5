from datetime import UTC

import numpy as np
import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

from tocsin.columnar.conversion import from_numpy, table_to_dicts, to_numpy, to_string_array


@given(st.lists(st.none() | st.text()))
def test_to_string_array_equals_pyarrow_array(values):
    assert to_string_array(values).equals(pa.array(values, pa.string()))


@given(
    st.lists(st.none() | st.booleans()) | st.lists(st.none() | st.integers(0, 9)), st.integers(0, 9)
)
def test_slice_with_nulls_round_trips_through_numpy(values, start):
    array = pa.array(values, pa.bool_() if bool in map(type, values) else pa.int64())[start:]
    valid = np.array([value is not None for value in values[start:]], bool)
    assert from_numpy(to_numpy(array), valid).equals(array)


TIMES = st.none() | st.datetimes(timezones=st.just(UTC))
NESTED_VALUES = st.none() | st.lists(st.none() | st.fixed_dictionaries({"at": TIMES}))


@given(st.lists(st.fixed_dictionaries({"at": TIMES, "posts": NESTED_VALUES})), st.integers(0, 3))
def test_table_to_dicts_round_trips_nested_timestamps(rows, start):
    timestamp_type = pa.timestamp("us", "UTC")
    schema = pa.schema({"at": timestamp_type, "posts": pa.list_(pa.struct({"at": timestamp_type}))})
    assert table_to_dicts(pa.Table.from_pylist(rows, schema)[start:]) == rows[start:]
