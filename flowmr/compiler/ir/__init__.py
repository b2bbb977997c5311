"""The intermediate representation, which the front end builds and a back end runs."""
