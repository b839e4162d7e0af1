"""The three renderers: x against y, lanes and cells. They take plain data, and know no study."""
