// Builds a QuPath project that holds every slide of this batch with its nuclei.
// Run it from QuPath's script editor, or:  QuPath script qupath_project.groovy [--args RESULTS_DIR [--args PROJECT_DIR]]
import java.awt.image.BufferedImage
import qupath.lib.images.ImageData
import qupath.lib.images.servers.ImageServerMetadata
import qupath.lib.images.servers.ImageServers
import qupath.lib.io.PathIO
import qupath.lib.projects.Projects

def given = binding.hasVariable('args') && args ? args as List : []
def results = given ? new File(given[0]).getAbsoluteFile() : new File(new URI('{{ results }}'))
def dir = given.size() > 1 ? new File(given[1]).getAbsoluteFile() : new File(results, 'qupath-project')
if (dir.list()?.length)
    throw new IllegalArgumentException("${dir} is not empty. Move it away, or name another folder.")
dir.mkdirs()

def project = Projects.createProject(dir, BufferedImage)
def classes = new LinkedHashSet()
for (line in new File(results, 'qupath_slides.tsv').readLines('UTF-8').findAll { it.trim() }) {
    def (uri, folder, reader, encodedName, assay, width, height) = line.split('\t')
    def slide = new File(new URI(uri))
    def name = URLDecoder.decode(encodedName, 'UTF-8')
    def server = null
    try {
        // The outlines start at OpenSlide's scan bounds, and another reader may put the origin elsewhere.
        def builder = reader.startsWith('openslide') ? 'OpenslideServerBuilder' : 'BioFormatsServerBuilder'
        server = ImageServers.buildServer(slide.toURI(), '--classname', builder)
        def objects = PathIO.readObjects(new File(new File(results, folder), 'nuclei.geojson.zip'))
        def entry = project.addImage(server.getBuilder())
        entry.setImageName(name)
        def type = assay == 'ihc' ? ImageData.ImageType.BRIGHTFIELD_H_DAB : ImageData.ImageType.BRIGHTFIELD_H_E
        def data = new ImageData(server, type)
        // The pixel size that the nuclei were measured at, which may have come from --mpp or a manifest.
        def metadata = new ImageServerMetadata.Builder(server.metadata)
        data.updateServerMetadata(metadata.pixelSizeMicrons(width as double, height as double).build())
        data.getHierarchy().addObjects(objects)
        entry.saveImageData(data)
        classes.addAll(objects.collect { it.getPathClass() }.findAll())
        project.setPathClasses(new ArrayList(classes))
        project.syncChanges()
        println "${name}: ${objects.size()} nuclei"
    } catch (Exception error) {
        println "${name}: left out (${error.getMessage()})"
    } finally {
        server?.close()
    }
}
println "Open ${project.getPath()}"
