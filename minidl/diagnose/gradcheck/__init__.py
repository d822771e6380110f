"""md.gradcheck and md.check_op: do the gradient rules give the slopes that nudging measures?"""
