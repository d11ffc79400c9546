"""Link loads beside the flows: is a change in the network, or only in its records?"""
