import pytest

from beam_jobs.errors import UsageError
from beam_jobs.recipe import Recipe
from beam_jobs.recipe.transform_checks import check_transform


@pytest.mark.parametrize(
    ("transform", "message"),
    [
        ({"z_score": ["city"]}, '"city", which is kept as string'),
        ({"buckets": {"city": 3}}, '"city", which is kept as string'),
        ({"vocabulary": ["size"]}, '"size", which is kept as float'),
        ({"z_score": ["age"], "vocabulary": ["age"]}, 'both replace "age"'),
        ({"buckets": {"size": 10**6}}, "from 2 to 10,000"),
        ({"buckets": {"age": 3}}, '"age_bucket", which is also a kept column'),
    ],
)
def test_a_column_that_a_step_cannot_take_is_refused(transform, message):
    keep = {"city": "string", "size": "float", "age": "int", "age_bucket": "int"}
    with pytest.raises(UsageError, match=message):
        check_transform(Recipe.from_dict({"columns": {"keep": keep}, "transform": transform}))
