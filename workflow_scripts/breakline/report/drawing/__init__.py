"""The sheet, scales, lettering and style of all figures. Nothing here knows a study."""
