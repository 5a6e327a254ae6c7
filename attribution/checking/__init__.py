"""Whether data is to blame at all: does the behaviour reproduce, and when did it come in?"""
