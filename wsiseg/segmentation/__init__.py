"""The one segmentation path: survey a slide, segment its tiles, settle their seams."""
