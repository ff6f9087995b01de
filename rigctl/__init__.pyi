from . import analysis as analysis
from . import delivery as delivery
from . import errors as errors
from . import storage as storage
from .api.files import import_files as import_files
from .api.reports import analyze as analyze
from .api.rig import check as check
from .api.rig import connect as connect
from .api.rig import doctor as doctor
from .api.rig import init as init
from .api.rig import make_safe as make_safe
from .api.rig import run as run
from .api.sessions import exclude as exclude
from .api.sessions import open_session as open_session
from .api.sessions import replay as replay
from .api.sessions import verify as verify
from .config.files import load_protocol as load_protocol
from .config.files import load_rig as load_rig
from .config.rig import Rig as Rig
from .errors import RigctlError as RigctlError
from .model.protocol import Component as Component
from .model.protocol import Phase as Phase
from .model.protocol import Protocol as Protocol
from .model.protocol import Trial as Trial
from .model.subject import Subject as Subject
from .storage.session import Session as Session

__version__: str
