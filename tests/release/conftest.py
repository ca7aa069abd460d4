def pytest_configure(config):
    # Markers are strict, and these tests must run without pytest-xdist too.
    config.addinivalue_line("markers", "xdist_group(name): tests that pytest-xdist keeps on one worker")
