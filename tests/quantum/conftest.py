import pytest

from aml.studies import paper_setup


@pytest.fixture(scope="module")
def paper_angles(fe_ga_pd):
    return paper_setup.encode_paper_angles(fe_ga_pd.patterns[list(paper_setup.SITE_INDICES), 1:])
