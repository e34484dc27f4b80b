"""Where frames come from: files, clips and cameras."""
