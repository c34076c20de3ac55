"""A laboratory's archive as it lies on disk: a folder of slides, and a spreadsheet of cases."""
