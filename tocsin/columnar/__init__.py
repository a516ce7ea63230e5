"""Arrow and NumPy utilities: conversion, serialization and parallel mapping."""
